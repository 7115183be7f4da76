// The copy engine's submissions, as tasks among the others.
#include "features.hpp"
#include "node.hpp"

#include <algorithm>

namespace stress {

void submit_copy(Actor &actor) {
    Node *node = draft(actor, actor.round.age());
    if (node == nullptr) {
        return;
    }
    // A fill, and behind a fence a copy of it. Large ones are split among the workers.
    const size_t count = 1 + actor.random.below(actor.random.one_in(40) ? 600'000 : 2000);
    const auto words = std::make_shared<Words>(2 * count + node->after.size());
    uint32_t *filled = words->data(), *copied = filled + count, *gathered = copied + count;
    node->value = actor.random.word();
    std::vector<tutti_copy_entry> entries = {
        {TUTTI_COPY_ENTRY_FILL, WORD, filled, nullptr, node->value, count * WORD},
        {TUTTI_COPY_ENTRY_FENCE, 0, nullptr, nullptr, 0, 0},
        {TUTTI_COPY_ENTRY_COPY, 0, copied, filled, 0, count * WORD},
        {TUTTI_COPY_ENTRY_COPY, 0, node->word(), filled + count - 1, 0, WORD},
    };
    for (size_t i = 0; i < node->after.size(); ++i) {
        entries.push_back({TUTTI_COPY_ENTRY_COPY, 0, gathered + i, node->after[i]->word(), 0, WORD});
    }
    node->check = [node, words, gathered] {
        REQUIRE(std::all_of(words->data(), gathered, [&](uint32_t word) { return word == node->value; }));
        for (size_t i = 0; i < node->after.size(); ++i) {
            REQUIRE(gathered[i] == node->after[i]->value);
        }
    };
    const std::vector<tutti_task> after = tasks_of(node->after);
    OK(tutti_copy_engine_submit_batch(node->site->engine, entries.data(), entries.size(), after.data(),
                                      after.size(), &node->task));
    actor.round.publish(*node);
    COUNT("copy engine: batches");
}

} // namespace stress

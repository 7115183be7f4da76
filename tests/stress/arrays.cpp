// Managed arrays on devices too small for them, against a serial run in the order of the spawns.
#include "features.hpp"
#include "kernels.hpp"
#include "node.hpp"

#include <algorithm>

namespace stress {

/// A registered array and an allocated one. One actor at a time has them, so that the order of spawns is
/// known.
struct Bank {
    static constexpr uint32_t WORDS = 128, TILE = 16;

    /// The model of a word.
    struct Cell {
        uint32_t value = 0;
        Node *writer = nullptr;
        Nodes readers;
    };

    std::atomic<bool> taken{false};
    tutti_array *arrays[2] = {};
    Words registered = Words(WORDS);
    Cell cells[2][WORDS];
};

namespace {

bool reads(const Use &use) { return use.mode != TUTTI_ACCESS_OUT; }
bool writes(const Use &use) { return use.mode != TUTTI_ACCESS_IN; }

bool overlap(const Use &one, const Use &other) {
    return one.array == other.array && one.start < other.start + other.words &&
           other.start < one.start + one.words;
}

Use pick_use(Random &random, uint32_t most_tiles) {
    const bool is_tiled = !random.one_in(3);
    const uint32_t words = is_tiled ? Bank::TILE * (1 + random.below(most_tiles))
                                    : 1 + random.below(size_t{Bank::TILE} * most_tiles);
    const uint32_t start = random.below(Bank::WORDS - words + 1);
    return {random.below(2),
            is_tiled ? start - start % Bank::TILE : start,
            words,
            static_cast<tutti_access_mode>(random.below(4) % 3),
            0,
            {},
            {}};
}

tutti_array *slice_of(const Bank &bank, const Use &use) {
    tutti_array *slice = nullptr;
    OK(tutti_array_slice(bank.arrays[use.array], use.start * WORD, use.words * WORD, &slice));
    return slice;
}

void add_once(Nodes &nodes, Node *node) {
    if (node != nullptr && std::find(nodes.begin(), nodes.end(), node) == nodes.end()) {
        nodes.push_back(node);
    }
}

/// Notes what a use will read, and whom it waits for.
void look_back(Bank &bank, Use &use, Nodes &writers, Nodes &readers) {
    for (uint32_t i = 0; i < use.words; ++i) {
        const Bank::Cell &cell = bank.cells[use.array][use.start + i];
        if (reads(use)) {
            use.expected.push_back(cell.value);
        }
        add_once(writers, cell.writer);
        for (size_t at = 0; writes(use) && at < cell.readers.size(); ++at) {
            add_once(readers, cell.readers[at]);
        }
    }
    use.found.resize(use.expected.size());
}

/// `user` is null for the host.
void note_use(Bank &bank, const Use &use, Node *user, uint32_t salt) {
    for (uint32_t i = 0; i < use.words; ++i) {
        Bank::Cell &cell = bank.cells[use.array][use.start + i];
        if (writes(use)) {
            cell = {(reads(use) ? cell.value * 3 : 0) + salt, user, {}};
        } else {
            add_once(cell.readers, user);
        }
    }
}

void write_here(const Use &use, uint32_t *words, uint32_t salt) {
    if (writes(use)) {
        affine_here(words, use.words, reads(use) ? 3 : 0, salt);
    }
}

void spawn_on(Actor &actor, Bank &bank) {
    Node *node = draft(actor, actor.round.age());
    if (node == nullptr) {
        return;
    }
    for (uint32_t count = 1 + actor.random.below(3); count > 0; --count) {
        node->uses.push_back(pick_use(actor.random, 2));
    }
    Request request;
    node->has_drop = true;
    equip(*node, request);
    for (Use &use : node->uses) {
        const bool is_shared = std::any_of(node->uses.begin(), node->uses.end(), [&](const Use &other) {
            return &other != &use && overlap(use, other);
        });
        use.slot = is_shared || node->slots < 2 ? 0 : actor.random.below(2);
        request.accesses.push_back({slice_of(bank, use), use.mode, use.slot});
        look_back(bank, use, node->inferred, node->inferred);
    }
    for (const Use &use : node->uses) {
        note_use(bank, use, node, node->index);
    }
    spawn(*node, request);
    COUNT("arrays: tasks that use managed ones");
}

void acquire(Actor &actor, Bank &bank, Use use) {
    Round &round = actor.round;
    Nodes writers, readers;
    look_back(bank, use, writers, readers);
    tutti_array *slice = slice_of(bank, use);
    void *address = nullptr;
    tutti_status status = tutti_array_acquire(slice, use.mode, actor.random.below(50'000), &address);
    if (status == TUTTI_TIMEOUT) {
        status = tutti_array_acquire(slice, use.mode, TUTTI_FOREVER, &address);
    }
    const std::string message = tutti_last_error();
    for (const Nodes *users : {&writers, &readers}) {
        for (size_t i = 0; status == TUTTI_OK && i < users->size(); ++i) {
            saw_end(*(*users)[i], tutti_task_wait((*users)[i]->task, 0));
        }
    }
    Statuses possible = reads(use) ? inherited_from(writers) : 0;
    possible |= possible == 0 ? any_of({TUTTI_OK}) : 0;
    possible |= round.faulted ? any_of({TUTTI_DEVICE_ERROR}) : 0;
    if (!has(possible, status)) {
        fail(__FILE__, __LINE__,
             std::string("acquiring gave ") + tutti_status_name(status) + ", not " + names_of(possible) +
                 ": " + message);
    }
    if (status == TUTTI_OK) {
        const uint32_t salt = actor.random.word();
        note_use(bank, use, nullptr, salt);
        // Those of these that conflict must wait for the release.
        while (actor.random.one_in(2)) {
            spawn_on(actor, bank);
            dawdle(actor.random);
        }
        REQUIRE(std::equal(use.expected.begin(), use.expected.end(), static_cast<uint32_t *>(address)));
        write_here(use, static_cast<uint32_t *>(address), salt);
        OK(tutti_array_release(slice));
        COUNT("arrays: acquired and released");
    }
    OK(tutti_array_destroy(slice));
    if (status != TUTTI_OK && reads(use)) {
        COUNT("arrays: made usable again after a failure");
        acquire(actor, bank, {use.array, 0, Bank::WORDS, TUTTI_ACCESS_OUT, 0, {}, {}});
    }
}

/// The host's memory must have the last values, wherever their writers succeeded.
void unregister(const Round &round, Bank &bank, bool explicitly) {
    if (explicitly) {
        EXPECT(tutti_array_unregister(bank.arrays[0], TUTTI_FOREVER), TUTTI_OK, TUTTI_DEPENDENCY_FAILED,
               TUTTI_CANCELLED, round.faulted ? TUTTI_DEVICE_ERROR : TUTTI_OK);
    }
    OK(tutti_array_destroy(bank.arrays[0]));
    for (uint32_t i = 0; i < Bank::WORDS && !round.faulted; ++i) {
        const Bank::Cell &cell = bank.cells[0][i];
        if (cell.writer == nullptr || tutti_task_wait(cell.writer->task, 0) == TUTTI_OK) {
            REQUIRE(bank.registered[i] == cell.value);
        }
    }
    bank.registered = Words();
}

} // namespace

void add_bank(Round &round) {
    Bank &bank = *round.banks.emplace_back(std::make_shared<Bank>());
    void *address = nullptr;
    OK(tutti_array_register(bank.registered.data(), Bank::WORDS * WORD, nullptr, &bank.arrays[0]));
    OK(tutti_array_allocate(Bank::WORDS * WORD, nullptr, &bank.arrays[1]));
    OK(tutti_array_acquire(bank.arrays[1], TUTTI_ACCESS_OUT, 0, &address));
    std::fill_n(static_cast<uint32_t *>(address), Bank::WORDS, 0);
    OK(tutti_array_release(bank.arrays[1]));
    round.disposals.push_back({true, [&round, &bank, explicitly = round.random.one_in(2)] {
                                   unregister(round, bank, explicitly);
                               }});
    round.disposals.push_back({false, [&bank] {
                                   auto traffic = sized<tutti_array_traffic>();
                                   OK(tutti_array_get_traffic(bank.arrays[1], &traffic));
                                   if (traffic.bytes_evicted > 0) {
                                       COUNT("arrays: allocated ones that were evicted from a device");
                                   }
                                   OK(tutti_array_destroy(bank.arrays[1]));
                               }});
}

void spawn_with_arrays(Actor &actor) {
    Bank &bank = *actor.random.among(actor.round.banks);
    if (const Turn turn{bank.taken}) {
        spawn_on(actor, bank);
    }
}

void acquire_array(Actor &actor) {
    Bank &bank = *actor.random.among(actor.round.banks);
    if (const Turn turn{bank.taken}; turn && actor.may_wait) {
        acquire(actor, bank, pick_use(actor.random, 4));
    }
}

void work_on_arrays_here(Node &node, tutti_context *context) {
    std::vector<uint32_t *> places;
    for (Use &use : node.uses) {
        void *address = nullptr;
        OK(context != nullptr ? tutti_context_get_array(context, places.size(), &address)
                              : tutti_task_get_array(node.task, places.size(), &address));
        std::copy_n(places.emplace_back(static_cast<uint32_t *>(address)), use.found.size(),
                    use.found.begin());
    }
    for (size_t i = 0; i < places.size(); ++i) {
        write_here(node.uses[i], places[i], node.index);
    }
}

void enqueue_work_on_arrays(Node &node, tutti_context *context) {
    for (const bool is_writing : {false, true}) {
        for (size_t i = 0; i < node.uses.size(); ++i) {
            Use &use = node.uses[i];
            tutti_stream *stream = nullptr;
            tutti_memory *memory = nullptr;
            void *address = nullptr;
            OK(tutti_context_get_stream(context, use.slot, &stream));
            OK(tutti_context_get_array(context, i, &address));
            OK(tutti_context_get_array_memory(context, i, &memory));
            if (!is_writing && reads(use)) {
                WORKS(node.round,
                      tutti_stream_copy_to_host(stream, use.found.data(), memory, 0, use.words * WORD));
            } else if (is_writing && !reads(use)) {
                WORKS(node.round, tutti_stream_fill(stream, memory, 0, node.index, WORD, use.words * WORD));
            } else if (is_writing && writes(use)) {
                node.kernels->affine({stream}, address, use.words, 3, node.index);
            }
        }
    }
}

} // namespace stress

#include "bank.hpp"

#include <algorithm>

namespace stress {
namespace {

void add_once(Nodes &nodes, Node *node) {
    if (node != nullptr && std::find(nodes.begin(), nodes.end(), node) == nodes.end()) {
        nodes.push_back(node);
    }
}

} // namespace

Words cells_of(const Use &use) {
    Words cells;
    for (uint32_t i = 0; i < use.rows * use.words; ++i) {
        cells.push_back(use.start + i / use.words * Bank::TILE + i % use.words);
    }
    return cells;
}

Use pick_use(Random &random, uint32_t most_tiles) {
    const bool is_tiled = !random.one_in(3);
    const auto mode = static_cast<tutti_access_mode>(random.below(4) % 3);
    if (random.one_in(2)) {
        const uint32_t half = Bank::TILE / 2, rows = is_tiled ? 2 : 1 + random.below(most_tiles + 1);
        const uint32_t words = is_tiled ? half : 1 + random.below(half);
        const uint32_t row = random.below(Bank::ROWS - rows + 1),
                       column = random.below(Bank::TILE - words + 1);
        return {0,     is_tiled ? row / 2 * 2 * Bank::TILE + row % 2 * half : row * Bank::TILE + column,
                words, rows,
                mode,  0,
                {},    {}};
    }
    const uint32_t words = is_tiled ? Bank::TILE * (1 + random.below(most_tiles))
                                    : 1 + random.below(size_t{Bank::TILE} * most_tiles);
    const uint32_t start = random.below(Bank::WORDS - words + 1);
    return {1 + random.below(2), is_tiled ? start - start % Bank::TILE : start, words, 1, mode, 0, {}, {}};
}

tutti_array *slice_of(const Bank &bank, const Use &use) {
    tutti_array *slice = nullptr;
    const uint64_t starts[] = {use.start / Bank::TILE, use.start % Bank::TILE},
                   extents[] = {use.rows, use.words};
    OK(use.array == 0
           ? tutti_array_tile(bank.arrays[0], 2, starts, extents, &slice)
           : tutti_array_slice(bank.arrays[use.array], use.start * WORD, use.words * WORD, &slice));
    return slice;
}

std::vector<uint32_t *> rows_of(const Use &use, tutti_context *context, tutti_task task, size_t index) {
    const uint32_t rank = use.array == 0 ? 2 : 1;
    tutti_view view{};
    OK(context != nullptr ? tutti_context_get_view(context, index, WORD, rank, &view)
                          : tutti_task_get_view(task, index, WORD, rank, &view));
    std::vector<uint32_t *> rows;
    while (rows.size() < use.rows) {
        rows.push_back(static_cast<uint32_t *>(view.data) + rows.size() * view.strides[0]);
    }
    return rows;
}

void look_back(Bank &bank, Use &use, Nodes &writers, Nodes &readers) {
    for (const uint32_t i : cells_of(use)) {
        const Bank::Cell &cell = bank.cells[use.array][i];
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

void note_use(Bank &bank, const Use &use, Node *user, uint32_t salt) {
    for (const uint32_t i : cells_of(use)) {
        Bank::Cell &cell = bank.cells[use.array][i];
        if (writes(use)) {
            cell = {(reads(use) ? cell.value * 3 : 0) + salt, user, {}};
        } else if (use.mode == TUTTI_ACCESS_IN) {
            add_once(cell.readers, user);
        }
    }
}

tutti_access use_token(Bank &bank, Node &user) {
    Bank::Cell &cell = bank.token_cell;
    // Otherwise one failure would skip all later users.
    if (user.random.one_in(8)) {
        OK(tutti_array_destroy(bank.token));
        OK(tutti_array_create_token(nullptr, &bank.token));
        cell = {};
    }
    COUNT("arrays: tasks that use a token");
    add_once(user.inferred, cell.writer);
    if (user.random.one_in(2)) {
        add_once(cell.readers, &user);
        return {bank.token, TUTTI_ACCESS_IN, 0};
    }
    for (Node *reader : cell.readers) {
        add_once(user.inferred, reader);
    }
    cell = {0, &user, {}};
    return {bank.token, TUTTI_ACCESS_INOUT, 0};
}

} // namespace stress

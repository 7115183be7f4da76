// Managed arrays and their model, which tasks and graphs share.
#pragma once

#include "node.hpp"

namespace stress {

struct Recorded;

/// A registered or adopted matrix, two allocated arrays of bytes, a read-only one and a token. One actor at a
/// time has them, so that the order of spawns is known.
struct Bank {
    static constexpr uint32_t ARRAYS = 4, CONSTANTS = 3, WORDS = 128, TILE = 16, ROWS = WORDS / TILE;

    /// The model of a word.
    struct Cell {
        uint32_t value = 0;
        Node *writer = nullptr;
        Nodes readers;
    };

    std::atomic<bool> taken{false};
    tutti_array *arrays[ARRAYS] = {};
    Words registered = Words(WORDS);
    /// The memory that the matrix has in place of `registered`, if any.
    tutti_memory *adopted = nullptr;
    Cell cells[ARRAYS][WORDS];
    tutti_array *token = nullptr;
    Cell token_cell;
    /// The last graph that was recorded on them.
    std::shared_ptr<Recorded> graph;
};

inline bool reads(const Use &use) { return use.mode != TUTTI_ACCESS_OUT; }
inline bool writes(const Use &use) { return use.mode == TUTTI_ACCESS_OUT || use.mode == TUTTI_ACCESS_INOUT; }

/// Where its words are in the array.
Words cells_of(const Use &use);
Use pick_use(Random &random, uint32_t most_tiles);
tutti_array *slice_of(const Bank &bank, const Use &use);

/// Where each row of a task's access starts. With no context, `task` runs on a host worker.
std::vector<uint32_t *> rows_of(const Use &use, tutti_context *context, tutti_task task, size_t index);

/// Notes what a use will read, and whom it waits for.
void look_back(Bank &bank, Use &use, Nodes &writers, Nodes &readers);
/// `user` is null for the host.
void note_use(Bank &bank, const Use &use, Node *user, uint32_t salt);
/// Notes both for a use of the token, and gives the access.
tutti_access use_token(Bank &bank, Node &user);

/// Discards the words of a use that is about to overwrite them.
void discard_before(Actor &actor, Bank &bank, const Use &use);

} // namespace stress

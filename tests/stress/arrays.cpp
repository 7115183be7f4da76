// Managed arrays on devices too small for them, against a serial run in the order of the spawns.
#include "bank.hpp"
#include "features.hpp"
#include "kernels.hpp"

#include <sys/mman.h>

#include <algorithm>

namespace stress {
namespace {

bool overlap(const Use &one, const Use &other) {
    const Words own = cells_of(one), others = cells_of(other);
    return one.array == other.array &&
           std::find_first_of(own.begin(), own.end(), others.begin(), others.end()) != own.end();
}

void write_here(const Use &use, uint32_t *words, uint32_t salt) {
    if (writes(use)) {
        affine_here(words, use.words, reads(use) ? 3 : 0, salt);
    }
}

void spawn_on(Actor &actor, Bank &bank, Team *team = nullptr) {
    Node *node = draft(actor, actor.round.age());
    if (node == nullptr) {
        return;
    }
    enrol(*node, team);
    for (uint32_t count = 1 + actor.random.below(3); count > 0; --count) {
        Use &use = node->uses.emplace_back(pick_use(actor.random, 2));
        use.mode = !writes(use) && actor.random.one_in(4) ? TUTTI_ACCESS_IN_MAY_FAIL : use.mode;
        if (!writes(use) && use.array != 0 && actor.random.one_in(4)) {
            use.array = Bank::CONSTANTS;
            COUNT("arrays: uses of a read-only one");
        }
    }
    Request request;
    node->has_drop = true;
    equip(*node, request);
    for (Use &use : node->uses) {
        const bool is_shared = std::any_of(node->uses.begin(), node->uses.end(), [&](const Use &other) {
            return &other != &use && overlap(use, other);
        });
        use.slot = is_shared || node->slots < 2 ? 0 : actor.random.below(2);
        if (!reads(use) && !is_shared && actor.random.one_in(6)) {
            discard_before(actor, bank, use);
        }
        request.accesses.push_back({slice_of(bank, use), use.mode, use.slot});
        look_back(bank, use, node->inferred, node->inferred);
    }
    for (const Use &use : node->uses) {
        note_use(bank, use, node, node->index);
    }
    const bool has_token = actor.random.one_in(6);
    if (has_token) {
        request.accesses.push_back(use_token(bank, *node));
    }
    spawn(*node, request);
    if (has_token) {
        // The request would destroy it.
        request.accesses.pop_back();
    }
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
        for (size_t row = 0; row < use.rows; ++row) {
            uint32_t *const words = static_cast<uint32_t *>(address) + row * Bank::TILE;
            REQUIRE(!reads(use) || std::equal(words, words + use.words, &use.expected[row * use.words]));
            write_here(use, words, salt);
        }
        OK(tutti_array_release(slice));
        COUNT("arrays: acquired and released");
    }
    OK(tutti_array_destroy(slice));
    if (status != TUTTI_OK && reads(use)) {
        COUNT("arrays: made usable again after a failure");
        const uint32_t rows = use.array == 0 ? Bank::ROWS : 1;
        acquire(actor, bank, {use.array, 0, Bank::WORDS / rows, rows, TUTTI_ACCESS_OUT, 0, {}, {}});
    }
}

/// The matrix's own memory must have the last values, wherever their writers succeeded.
void unregister(const Round &round, Bank &bank, bool explicitly) {
    if (explicitly) {
        EXPECT(tutti_array_unregister(bank.arrays[0], TUTTI_FOREVER), TUTTI_OK, TUTTI_DEPENDENCY_FAILED,
               TUTTI_CANCELLED, round.faulted ? TUTTI_DEVICE_ERROR : TUTTI_OK);
    }
    OK(tutti_array_destroy(bank.arrays[0]));
    void *home = bank.registered.data();
    if (bank.adopted != nullptr) {
        OK(tutti_memory_get_address(bank.adopted, &home));
    }
    for (uint32_t i = 0; i < Bank::WORDS && !round.faulted; ++i) {
        const Bank::Cell &cell = bank.cells[0][i];
        if (cell.writer == nullptr || tutti_task_wait(cell.writer->task, 0) == TUTTI_OK) {
            REQUIRE(static_cast<uint32_t *>(home)[i] == cell.value);
        }
    }
    bank.registered = Words();
    if (bank.adopted != nullptr) {
        OK(tutti_memory_destroy(bank.adopted));
    }
}

tutti_array_options some_pinning(Random &random) {
    constexpr uint32_t FLAGS[] = {0, TUTTI_ARRAY_PINNED, TUTTI_ARRAY_STAGED};
    auto options = sized<tutti_array_options>();
    options.flags = random.among(FLAGS);
    if (options.flags == TUTTI_ARRAY_PINNED) {
        COUNT("arrays: pinned");
    } else if (options.flags == TUTTI_ARRAY_STAGED) {
        COUNT("arrays: staged");
    }
    return options;
}

/// The memory is that of a device of its own, since it would fill a venue.
void adopt_matrix(Round &round, Bank &bank, const tutti_shape &shape) {
    auto simulated = sized<tutti_device_options>();
    simulated.flags = TUTTI_DEVICE_SIMULATED;
    tutti_device *device = nullptr;
    void *address = nullptr;
    OK(tutti_device_create(&simulated, &device));
    OK(tutti_memory_create(device, Bank::WORDS * WORD, nullptr, &bank.adopted));
    OK(tutti_memory_get_address(bank.adopted, &address));
    std::fill_n(static_cast<uint32_t *>(address), Bank::WORDS, 0);
    OK(tutti_array_adopt(round.machine.scheduler, bank.adopted, &shape, nullptr, &bank.arrays[0]));
    round.disposals.push_back({false, [device] { OK(tutti_device_destroy(device)); }});
    COUNT("arrays: adopted");
}

/// Their page is protected, so any write to it is a crash.
void add_constants(Round &round, Bank &bank) {
    constexpr size_t BYTES = Bank::WORDS * WORD;
    void *const page = mmap(nullptr, BYTES, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(page != MAP_FAILED);
    for (uint32_t i = 0; i < Bank::WORDS; ++i) {
        static_cast<uint32_t *>(page)[i] = bank.cells[Bank::CONSTANTS][i].value = round.random.word();
    }
    REQUIRE(mprotect(page, BYTES, PROT_READ) == 0);
    tutti_array_options options = some_pinning(round.random);
    options.flags |= TUTTI_ARRAY_READ_ONLY;
    tutti_array *&array = bank.arrays[Bank::CONSTANTS];
    OK(tutti_array_register(page, BYTES, &options, &array));
    void *address = nullptr;
    EXPECT(tutti_array_acquire(array, TUTTI_ACCESS_INOUT, 0, &address), TUTTI_INVALID_ARGUMENT);
    EXPECT(tutti_array_discard(array, round.sites[0].scheduler, nullptr), TUTTI_INVALID_ARGUMENT);
    round.disposals.push_back({true, [array, page] {
                                   OK(tutti_array_destroy(array));
                                   REQUIRE(munmap(page, BYTES) == 0);
                               }});
}

} // namespace

void add_bank(Round &round) {
    Bank &bank = *round.banks.emplace_back(std::make_shared<Bank>());
    void *address = nullptr;
    const tutti_shape shape{sizeof shape, 0, 2, TUTTI_ELEMENT_UNSIGNED, WORD, {Bank::ROWS, Bank::TILE}, {}};
    if (round.random.one_in(4)) {
        adopt_matrix(round, bank, shape);
    } else {
        const tutti_array_options options = some_pinning(round.random);
        OK(tutti_array_register_shaped(bank.registered.data(), &shape, &options, &bank.arrays[0]));
    }
    round.disposals.push_back({true, [&round, &bank, explicitly = round.random.one_in(2)] {
                                   unregister(round, bank, explicitly);
                               }});
    for (tutti_array **array : {&bank.arrays[1], &bank.arrays[2]}) {
        const tutti_array_options options = some_pinning(round.random);
        OK(tutti_array_allocate(Bank::WORDS * WORD, &options, array));
        OK(tutti_array_acquire(*array, TUTTI_ACCESS_OUT, 0, &address));
        std::fill_n(static_cast<uint32_t *>(address), Bank::WORDS, 0);
        OK(tutti_array_release(*array));
        round.disposals.push_back({false, [array] {
                                       auto traffic = sized<tutti_array_traffic>();
                                       OK(tutti_array_get_traffic(*array, &traffic));
                                       if (traffic.bytes_evicted > 0) {
                                           COUNT("arrays: allocated ones that were evicted from a device");
                                       }
                                       OK(tutti_array_destroy(*array));
                                   }});
    }
    add_constants(round, bank);
    OK(tutti_array_create_token("token", &bank.token));
    round.disposals.push_back({false, [&bank] { OK(tutti_array_destroy(bank.token)); }});
    round.disposals.push_back({false, [&bank] { bank.graph = nullptr; }});
}

void spawn_with_arrays(Actor &actor, Team *team) {
    Bank &bank = *actor.random.among(actor.round.banks);
    if (const Turn turn{bank.taken}) {
        spawn_on(actor, bank, team);
    }
}

void acquire_array(Actor &actor) {
    Bank &bank = *actor.random.among(actor.round.banks);
    if (const Turn turn{bank.taken}; turn && actor.may_wait) {
        acquire(actor, bank, pick_use(actor.random, 4));
    }
}

void work_on_arrays_here(Node &node, tutti_context *context) {
    for (const bool is_writing : {false, true}) {
        for (size_t i = 0; i < node.uses.size(); ++i) {
            Use &use = node.uses[i];
            const std::vector<uint32_t *> rows = rows_of(use, context, node.task, i);
            for (size_t row = 0; row < rows.size(); ++row) {
                if (is_writing) {
                    write_here(use, rows[row], node.index);
                } else if (reads(use)) {
                    std::copy_n(rows[row], use.words, &use.found[row * use.words]);
                }
            }
        }
    }
}

void enqueue_work_on_arrays(Node &node, tutti_context *context) {
    for (const bool is_writing : {false, true}) {
        for (size_t i = 0; i < node.uses.size(); ++i) {
            Use &use = node.uses[i];
            tutti_stream *stream = nullptr;
            tutti_memory *memory = nullptr;
            OK(tutti_context_get_stream(context, use.slot, &stream));
            OK(tutti_context_get_array_memory(context, i, &memory));
            const std::vector<uint32_t *> rows = rows_of(use, context, node.task, i);
            for (size_t row = 0; row < rows.size(); ++row) {
                const size_t offset = (rows[row] - rows[0]) * WORD, bytes = use.words * WORD;
                if (!is_writing && reads(use)) {
                    WORKS(node.round, tutti_stream_copy_to_host(stream, &use.found[row * use.words], memory,
                                                                offset, bytes));
                } else if (is_writing && !reads(use)) {
                    WORKS(node.round, tutti_stream_fill(stream, memory, offset, node.index, WORD, bytes));
                } else if (is_writing && writes(use)) {
                    node.kernels->affine({stream}, rows[row], use.words, 3, node.index);
                }
            }
        }
    }
}

} // namespace stress

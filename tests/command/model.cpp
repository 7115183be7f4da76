// Random nested programs, with updates, against a serial interpreter.
//
// Each command writes a cell of its own and reads one that is written before it by the documented order. So a
// program has one right result, and an edge that a back end loses shows in it.
#include "command/lab.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

namespace command {
namespace {

enum class Kind { mix, copy, fill, host, capture, barrier, among, from_to, nested, branch, count, repeat };

using Places = std::vector<size_t>;

struct Item;
using Items = std::vector<Item>;

struct Item {
    Kind kind;
    uint64_t scope, other_scope;
    /// The first of its two cells.
    size_t cell;
    Places readable;
    std::vector<Items> parts;
    // What an update changes.
    size_t source = 0;
    uint32_t number = 0;
};

class Model {
public:
    explicit Model(uint64_t seed)
        : state_(seed * 0x9e3779b97f4a7c15 + 1), has_host_functions_(seed % 3 == 0) {
        Places written{0};
        items_ = generate(written, 0);
    }

    size_t cells() const { return cells_; }
    void vary() { vary(items_); }
    void record(const Lab &lab, const Cells &cells, Commands buffer) { record(lab, cells, buffer, items_); }
    void interpret(std::vector<uint32_t> &cells) { interpret(cells, items_); }
    bool host_calls_agree() const { return host_calls_ == expected_host_calls_; }

private:
    uint32_t below(size_t bound) {
        state_ = state_ * 6364136223846793005 + 1442695040888963407;
        return static_cast<uint32_t>((state_ >> 33U) % bound);
    }

    static void merge(Places &into, const Places &from) {
        into.insert(into.end(), from.begin(), from.end());
        std::sort(into.begin(), into.end());
        into.erase(std::unique(into.begin(), into.end()), into.end());
    }

    /// `written` holds the cells that all the items may read, and gains theirs.
    Items generate(Places &written, int depth) {
        // For each scope: the cells written before its last barrier, and those written at all.
        std::vector<Places> settled(3, written), all(3, written);
        Items items;
        for (uint32_t left = below(depth == 0 ? 24 : 6); left > 0; --left) {
            const auto kind = static_cast<Kind>(below(3) == 0 ? 0 : below(depth < 3 ? 12 : 8));
            const uint64_t scope = below(3), other = below(3);
            if (kind == Kind::host && !has_host_functions_) {
                continue;
            }
            Item item{kind, scope, other, cells_, settled[scope], {}};
            cells_ += 2;
            if (kind == Kind::among) {
                merge(all[scope], Places(all[other]));
            }
            if (kind == Kind::among || kind == Kind::from_to) {
                merge(all[other], Places(all[scope]));
                settled[other] = all[other];
            }
            if (kind == Kind::branch) {
                merge(all[scope], {item.cell});
            }
            if (kind >= Kind::barrier && kind != Kind::nested) {
                settled[scope] = all[scope];
            }
            const size_t parts = kind == Kind::branch ? 1 + below(4) : kind >= Kind::nested ? 1 : 0;
            for (size_t part = 0; part < parts; ++part) {
                Places inside = settled[scope];
                if (kind >= Kind::count) {
                    merge(inside, {item.cell});
                }
                item.parts.push_back(generate(inside, depth + 1));
                merge(all[scope], inside);
            }
            if (kind < Kind::barrier) {
                merge(all[scope], {item.cell});
            }
            items.push_back(std::move(item));
        }
        for (const Places &scope : all) {
            merge(written, scope);
        }
        return items;
    }

    void vary(Items &items) {
        for (Item &item : items) {
            if (below(3) != 0) {
                // The later a cell is written, the likelier that a lost edge shows.
                const size_t count = item.readable.size();
                item.source = item.readable[count - 1 - below(1 + below(count))];
                item.number = below(1000);
            }
            for (Items &part : item.parts) {
                vary(part);
            }
        }
    }

    /// One or two parts are an If or IfElse when the other scope is 0, and otherwise a Case.
    static bool is_if(const Item &item) { return item.parts.size() <= 2 && item.other_scope == 0; }
    static uint32_t modulus(const Item &item) { return is_if(item) ? 3 : item.parts.size() + 2; }

    void record(const Lab &lab, const Cells &cells, Commands buffer, const Items &items) {
        for (const Item &item : items) {
            const Commands scope = buffer.scope(item.scope);
            const tutti::Location own = cells.at(item.cell);
            const auto part = [&](size_t index) -> Builder {
                return [&, index](Commands inner) { record(lab, cells, inner, item.parts[index]); };
            };
            const auto mix = [&](const auto &target) {
                target.launch(lab.mix, {}, cells + item.cell, cells + item.source, item.number);
            };
            switch (item.kind) {
            case Kind::mix:
                mix(scope);
                break;
            case Kind::copy:
                scope.copy(own, cells.at(item.source), 4);
                break;
            case Kind::fill:
                scope.fill(own, static_cast<uint16_t>(item.number), item.number % 3);
                break;
            case Kind::host:
                scope.add_host_function([this, number = item.number] { host_calls_ += number; });
                break;
            case Kind::capture:
                scope.capture(lab.stream, [&](tutti::StreamRef stream) {
                    for (uint32_t left = item.number % 3; left > 0; --left) {
                        mix(stream);
                    }
                });
                break;
            case Kind::barrier:
                scope.barrier();
                break;
            case Kind::among:
                buffer.barrier_among({item.scope, item.other_scope});
                break;
            case Kind::from_to:
                buffer.barrier_from_to(item.scope, item.other_scope);
                break;
            case Kind::nested:
                scope.add_nested(lab.nested(part(0)));
                break;
            case Kind::branch:
                scope.launch(lab.reduce, {}, cells + item.cell, cells + item.source, modulus(item));
                if (!is_if(item)) {
                    scope.case_of_n(own, item.parts.size(),
                                    [&](Commands inner, size_t index) { part(index)(inner); });
                } else if (item.parts.size() == 1) {
                    scope.if_then(own, part(0));
                } else {
                    scope.if_else(own, part(0), part(1));
                }
                break;
            case Kind::count:
                scope.for_loop(static_cast<int32_t>(item.number % 4), own, part(0));
                break;
            case Kind::repeat:
                scope.fill(own, 0, 1);
                const auto condition = [&](Commands inner) {
                    inner.launch(lab.count, {}, cells + item.cell, cells + (item.cell + 1), item.number % 4);
                };
                scope.while_loop(cells.at(item.cell + 1), condition, part(0));
                break;
            }
        }
    }

    void interpret(std::vector<uint32_t> &cells, const Items &items) {
        for (const Item &item : items) {
            uint32_t &own = cells[item.cell];
            const uint32_t source = cells[item.source], number = item.number;
            if (item.kind == Kind::mix || item.kind == Kind::capture) {
                for (uint32_t left = item.kind == Kind::mix ? 1 : number % 3; left > 0; --left) {
                    own = own * 31 + source + number;
                }
            } else if (item.kind == Kind::copy) {
                own = source;
            } else if (item.kind == Kind::fill && number % 3 != 0) {
                own = (number % 3 == 1 ? own & 0xffff0000 : number << 16U) | number;
            } else if (item.kind == Kind::host) {
                expected_host_calls_ += number;
            } else if (item.kind == Kind::nested) {
                interpret(cells, item.parts[0]);
            } else if (item.kind == Kind::branch) {
                own = source % modulus(item) - 1;
                const size_t chosen =
                    is_if(item) ? size_t{own == 0} : std::min<size_t>(own, item.parts.size() - 1);
                if (chosen < item.parts.size()) {
                    interpret(cells, item.parts[chosen]);
                }
            } else if (item.kind >= Kind::count) {
                for (own = 0; own++ < number % 4;) {
                    interpret(cells, item.parts[0]);
                }
            }
        }
    }

    uint64_t state_;
    bool has_host_functions_;
    /// Cell 0 is a constant.
    size_t cells_ = 1;
    Items items_;
    std::atomic<uint64_t> host_calls_{0};
    uint64_t expected_host_calls_ = 0;
};

void check_program(const Lab &lab, uint64_t seed) {
    Model model(seed);
    std::vector<uint32_t> expected(model.cells());
    expected[0] = static_cast<uint32_t>(seed);
    const Cells cells = lab.cells({expected.begin(), expected.end()});
    const Builder builder = [&](Commands commands) {
        model.vary();
        model.record(lab, cells, commands);
    };
    const CommandBuffer buffer = lab.record(builder);
    for (int version = 0; version < 4; ++version) {
        if (version > 0) {
            buffer.update(builder);
        }
        for (int run = 0; run <= version % 2; ++run) {
            buffer.submit(lab.stream);
            model.interpret(expected);
        }
        // The other updates overlap a run.
        if (version % 3 == 0 &&
            (lab.read(cells) != Ints(expected.begin(), expected.end()) || !model.host_calls_agree())) {
            std::fprintf(stderr, "seed %llu, version %d\n", static_cast<unsigned long long>(seed), version);
            CHECK(!"the results agree");
        }
    }
}

} // namespace

/// TUTTI_TEST_PROGRAMS sets how many, for a longer search.
ANY_DRIVER_TEST(random_programs_agree_with_a_serial_interpreter) {
    const char *asked = std::getenv("TUTTI_TEST_PROGRAMS");
    const uint64_t programs = asked != nullptr         ? std::strtoull(asked, nullptr, 10)
                              : conformance::is_cuda() ? 24
                                                       : 100;
    const Lab lab;
    for (uint64_t seed = 1; seed <= programs; ++seed) {
        if (conformance::target() == conformance::over_double) {
            the_double().set_seed(seed);
            the_double().set_delay(0);
        }
        check_program(lab, seed);
    }
}

} // namespace command

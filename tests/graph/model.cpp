// Random graphs over tiles: replaying one gives what a serial run of its tasks does.
#include "graph/lab.hpp"

#include <array>
#include <random>

namespace graph {
namespace {

constexpr size_t side = 4, num_grids = 3;
using Grid = std::array<uint32_t, side * side>;
using Tile = tutti::View<uint32_t, 2>;
using ConstTile = tutti::View<const uint32_t, 2>;
/// Which grid stands for each recorded one.
using Binding = std::array<size_t, num_grids>;

struct Area {
    size_t grid, row, column, rows, columns;
};

enum Way { on_host, placed, capturable };

/// Folds an element of `from` into each of `to`, or sets it.
struct Step {
    Area to, from;
    uint32_t factor, addend;
    Way way;
    size_t device;
    bool can_fail = false;

    template <class Visit> void each_element(Visit visit) const {
        for (size_t i = 0; i < to.rows; ++i) {
            for (size_t j = 0; j < to.columns; ++j) {
                visit(i, j, i % from.rows, (j + 1) % from.columns);
            }
        }
    }
};

class Model : Kernels {
public:
    Model(uint32_t seed, uint64_t device_bytes)
        : draw_(seed), devices_{conformance::Device::with_memory(device_bytes), conformance::Device(1)} {
        for (size_t grid = 0; grid < num_grids; ++grid) {
            arrays_.push_back(tutti::TypedArray<uint32_t, 2>::allocate(
                "grid", {side, side}, seed % 4 < 3 ? TUTTI_ARRAY_PINNED : 0));
        }
        reset();
        for (const conformance::Device &device : devices_) {
            placements_.push_back(tutti::Placement::on(tutti::DeviceRef(device)));
        }
        placements_.push_back(tutti::Placement::on(tutti::Device::cpu()));
    }

    void check() {
        // Half of the graphs are all of one way, and so are mostly one part.
        const size_t style = below(6);
        std::vector<Step> steps(1 + below(8));
        for (Step &step : steps) {
            step = random_step();
            step.way = style == 0 ? on_host : style < 3 ? capturable : step.way;
            step.device = style == 1 ? 0 : step.device;
        }
        steps[below(steps.size())].can_fail = true;
        const Graph graph = scheduler_.record([&] {
            for (const Step &step : steps) {
                spawn(step);
            }
        });
        Binding binding{0, 1, 2};
        const auto replayed = [&](uint64_t rounds) {
            for (; rounds > 0; --rounds) {
                for (const Step &step : steps) {
                    apply(step, binding);
                }
            }
        };
        for (int action = 0; action < 12; ++action) {
            const size_t rounds = below(12) == 0 ? 16 : below(3), first = below(num_grids),
                         second = below(num_grids);
            switch (below(10)) {
            case 0:
                if (uses(steps, first) && uses(steps, second)) {
                    graph.swap(arrays_[first], arrays_[second]);
                    std::swap(binding[first], binding[second]);
                }
                break;
            case 1:
                // Two recorded grids may thus become one.
                if (uses(steps, first)) {
                    graph.bind(arrays_[first], arrays_[second]);
                    binding[first] = second;
                }
                break;
            case 2:
                fail(graph);
                break;
            case 3:
                scheduler_.record([&] { graph.run(rounds); }).run(2);
                replayed(2 * rounds);
                break;
            case 4:
                compare();
                break;
            case 5:
            case 6: {
                const Step other = random_step();
                spawn(other);
                apply(other, {0, 1, 2});
                break;
            }
            default:
                graph.run(rounds);
                replayed(rounds);
            }
        }
        compare();
        scheduler_.wait();
    }

private:
    size_t below(size_t bound) { return draw_() % bound; }

    Area random_area() {
        const size_t rows = 1 + below(3), columns = 1 + below(2);
        return {below(num_grids), below(side - rows + 1), below(side - columns + 1), rows, columns};
    }

    Step random_step() {
        return {random_area(),
                random_area(),
                below(3) == 0 ? 0U : 31U,
                static_cast<uint32_t>(draw_()),
                static_cast<Way>(below(3)),
                below(5) / 2};
    }

    static bool uses(const std::vector<Step> &steps, size_t grid) {
        return std::any_of(steps.begin(), steps.end(),
                           [&](const Step &it) { return it.to.grid == grid || it.from.grid == grid; });
    }

    void spawn(const Step &step) {
        const auto tile = [&](const Area &area) {
            return arrays_[area.grid].tile({area.row, area.column}, {area.rows, area.columns});
        };
        const auto to = tile(step.to), from = tile(step.from);
        tutti::TaskOptions options =
            step.way == on_host ? tutti::TaskOptions() : on(placements_[step.device]);
        options.is_capturable = step.way == capturable;
        const auto body = [this, step](Context context, Tile own, ConstTile other) {
            step.each_element([&](size_t i, size_t j, size_t k, size_t l) {
                if (step.way == on_host) {
                    own(i, j) = own(i, j) * step.factor + other(k, l) + step.addend;
                } else {
                    context.stream().launch(mix, {}, &own(i, j), step.factor, &other(k, l), step.addend);
                }
            });
            if (step.can_fail && fails_) {
                throw std::runtime_error("told to");
            }
        };
        scheduler_.spawn(options, step.factor == 0 ? out(to) : inout(to), in(from), body);
    }

    void apply(const Step &step, const Binding &binding) {
        const auto at = [&](const Area &area, size_t i, size_t j) -> uint32_t & {
            return expected_[binding[area.grid]][(area.row + i) * side + area.column + j];
        };
        step.each_element([&](size_t i, size_t j, size_t k, size_t l) {
            at(step.to, i, j) = at(step.to, i, j) * step.factor + at(step.from, k, l) + step.addend;
        });
    }

    /// Has a run fail, which spoils its arrays, and gives them new contents.
    void fail(tutti::GraphRef graph) {
        compare();
        fails_ = true;
        // Captured bodies are called only then.
        graph.refresh();
        CHECK_STATUS(tutti_task_wait(graph.run(2).raw(), TUTTI_FOREVER), TUTTI_TASK_FAILED);
        CHECK_CONTAINS(tutti_last_error(), "in round 1");
        CHECK_STATUS(tutti_scheduler_wait(scheduler_.raw(), TUTTI_FOREVER), TUTTI_TASK_FAILED);
        fails_ = false;
        reset();
    }

    void reset() {
        for (size_t grid = 0; grid < num_grids; ++grid) {
            std::generate(expected_[grid].begin(), expected_[grid].end(), std::ref(draw_));
            const auto cells = arrays_[grid].overwrite();
            std::copy(expected_[grid].begin(), expected_[grid].end(), &cells(0, 0));
        }
    }

    void compare() const {
        for (size_t grid = 0; grid < num_grids; ++grid) {
            const auto cells = arrays_[grid].read();
            CHECK(std::equal(expected_[grid].begin(), expected_[grid].end(), &cells(0, 0)));
        }
    }

    std::mt19937 draw_;
    conformance::Device devices_[2];
    std::vector<tutti::Placement> placements_;
    std::array<Grid, num_grids> expected_{};
    std::vector<tutti::TypedArray<uint32_t, 2>> arrays_;
    std::atomic<bool> fails_{false};
    tutti::Scheduler scheduler_{3};
};

} // namespace

CONFORMANCE(replays_of_random_graphs_equal_a_serial_run) {
    const bool is_slow = conformance::target() == conformance::over_double;
    if (is_slow) {
        the_double().set_delay(0);
    }
    const char *const given = std::getenv("TUTTI_TEST_SEEDS"); // NOLINT(concurrency-mt-unsafe)
    const uint32_t seeds = given != nullptr ? std::stoul(given) : is_slow ? 6 : 40;
    for (uint32_t seed = 0; seed < seeds; ++seed) {
        std::printf("seed %u\n", seed);
        std::fflush(stdout);
        // The smaller device has room for half of the grids, so it evicts, and some parts do not fit.
        Model model(seed, seed % 2 == 0 ? sizeof(Grid) * num_grids / 2 : 1U << 20U);
        for (int graph = 0; graph < 4; ++graph) {
            model.check();
        }
    }
}

} // namespace graph

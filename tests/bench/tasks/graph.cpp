#include "graph.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <stdexcept>

namespace bench {
namespace {

using Tasks = std::vector<uint32_t>;
constexpr uint32_t fan_width = 10000;

/// Adds `tasks` tasks, asking `rule` for the dependencies of each.
template <class Rule> Graph by_rule(uint32_t tasks, Rule rule) {
    Graph graph;
    for (uint32_t task = 0; task < tasks; ++task) {
        graph.add(rule(task));
    }
    return graph;
}

Tasks preceding(uint32_t task, uint32_t count) {
    Tasks tasks(std::min(task, count));
    std::iota(tasks.begin(), tasks.end(), task - std::min(task, count));
    return tasks;
}

Graph independent(uint32_t tasks) {
    return by_rule(tasks, [](uint32_t) { return Tasks{}; });
}

Graph chain(uint32_t tasks) {
    return by_rule(tasks, [](uint32_t task) { return preceding(task, 1); });
}

/// Rows of 16. A task needs the one above it and that one's neighbours, around a ring.
Graph stencil(uint32_t tasks) {
    return by_rule(tasks, [](uint32_t task) {
        constexpr uint32_t width = 16;
        if (task < width) {
            return Tasks{};
        }
        const uint32_t above = task - task % width - width;
        return Tasks{above + (task - 1) % width, task - width, above + (task + 1) % width};
    });
}

/// A square, row by row. A task needs those above it and to its left.
Graph wavefront(uint32_t tasks) {
    const auto side = static_cast<uint32_t>(std::sqrt(tasks));
    return by_rule(side * side, [side](uint32_t task) {
        Tasks needs = preceding(task, task % side == 0 ? 0 : 1);
        if (task >= side) {
            needs.push_back(task - side);
        }
        return needs;
    });
}

/// One to four dependencies, drawn from the `reach` tasks before.
Graph random_within(uint32_t tasks, uint32_t reach) {
    std::mt19937 draw(tasks);
    return by_rule(tasks, [&](uint32_t task) {
        Tasks needs(task == 0 ? 0 : 1 + draw() % 4);
        for (uint32_t &need : needs) {
            need = task - 1 - static_cast<uint32_t>(draw() % std::min(task, reach));
        }
        return needs;
    });
}

/// A binary reduction: all the leaves, then level by level.
Graph tree(uint32_t tasks) {
    const uint32_t leaves = (tasks + 1) / 2;
    return by_rule(2 * leaves - 1, [leaves](uint32_t task) {
        return task < leaves ? Tasks{} : Tasks{2 * (task - leaves), 2 * (task - leaves) + 1};
    });
}

/// The stages of a 1,024-point FFT, over and over.
Graph butterfly(uint32_t tasks) {
    return by_rule(tasks, [](uint32_t task) {
        constexpr uint32_t stages = 10;
        constexpr uint32_t width = 1U << stages;
        if (task < width) {
            return Tasks{};
        }
        const uint32_t above = task - width;
        return Tasks{above, above ^ (1U << (above / width % stages))};
    });
}

/// A right-looking tiled Cholesky factorisation. A task needs the last writer of each of its tiles.
Graph cholesky(uint32_t tasks) {
    using Tile = std::pair<uint32_t, uint32_t>;
    const auto side = static_cast<uint32_t>(std::cbrt(6.0 * tasks));
    Graph graph;
    std::map<Tile, uint32_t> last_writer;
    const auto update = [&](Tile written, Tile left, Tile right) {
        Tasks needs;
        for (const Tile &tile : {written, left, right}) {
            if (const auto writer = last_writer.find(tile); writer != last_writer.end()) {
                needs.push_back(writer->second);
            }
        }
        last_writer[written] = graph.add(needs);
    };
    for (uint32_t step = 0; step < side; ++step) {
        for (uint32_t row = step; row < side; ++row) {
            update({row, step}, {step, step}, {step, step});
        }
        for (uint32_t row = step + 1; row < side; ++row) {
            for (uint32_t column = step + 1; column <= row; ++column) {
                update({row, column}, {row, step}, {column, step});
            }
        }
    }
    return graph;
}

Graph fan_out(uint32_t tasks) {
    return by_rule(tasks, [](uint32_t task) { return task == 0 ? Tasks{} : Tasks{0}; });
}

/// Groups of 10,000 independent tasks, each followed by a task that needs them all.
Graph fan_in(uint32_t tasks) {
    return by_rule(tasks, [](uint32_t task) {
        return preceding(task, task % (fan_width + 1) == fan_width ? fan_width : 0);
    });
}

/// One task, 10,000 that need it, one that needs them all, and so on.
Graph fork_join(uint32_t tasks) {
    return by_rule(tasks, [](uint32_t task) {
        const uint32_t since_join = task % (fan_width + 1);
        return since_join == 0 ? preceding(task, fan_width) : Tasks{task - since_join};
    });
}

} // namespace

Graph Graph::of_shape(const std::string &shape, uint32_t tasks) {
    const std::map<std::string, Graph (*)(uint32_t)> shapes{
        {"independent", independent},
        {"chain", chain},
        {"stencil", stencil},
        {"wavefront", wavefront},
        {"random", [](uint32_t count) { return random_within(count, 64); }},
        {"random_far", [](uint32_t count) { return random_within(count, count); }},
        {"tree", tree},
        {"butterfly", butterfly},
        {"cholesky", cholesky},
        {"fan_out", fan_out},
        {"fan_in", fan_in},
        {"fork_join", fork_join},
    };
    const auto found = shapes.find(shape);
    if (found == shapes.end()) {
        std::string message = "no shape is called " + shape + "; the shapes are";
        for (const auto &entry : shapes) {
            message += " " + entry.first;
        }
        throw std::invalid_argument(message);
    }
    if (tasks == 0) {
        throw std::invalid_argument("a graph needs at least one task");
    }
    return found->second(tasks);
}

uint32_t Graph::add(std::vector<uint32_t> dependencies) {
    const uint32_t task = size();
    std::sort(dependencies.begin(), dependencies.end());
    dependencies.erase(std::unique(dependencies.begin(), dependencies.end()), dependencies.end());
    for (const uint32_t dependency : dependencies) {
        edges_.push_back(dependency);
        has_dependents_.at(dependency) = 1;
        while (window_ < task - dependency) {
            window_ *= 2;
        }
    }
    most_dependencies_ = std::max(most_dependencies_, dependencies.size());
    starts_.push_back(static_cast<uint32_t>(edges_.size()));
    has_dependents_.push_back(0);
    return task;
}

} // namespace bench

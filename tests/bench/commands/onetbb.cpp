// oneTBB: a flow graph of continue nodes, with whichever policy is faster. The submitting thread is a worker.
#include "workload.hpp"

#include <oneapi/tbb/flow_graph.h>
#include <oneapi/tbb/global_control.h>

#include <deque>

namespace {

namespace flow = tbb::flow;
using Message = flow::continue_msg;

template <class Policy> double measure_with(bench::Workload &work) {
    using Node = flow::continue_node<Message, Policy>;
    // Barriers always run at once, with no task of their own.
    using Join = flow::continue_node<Message, flow::lightweight>;
    flow::graph graph;
    flow::broadcast_node<Message> start(graph);
    std::deque<Node> nodes;
    std::deque<Join> joins;
    flow::sender<Message> *last = &start;
    for (uint32_t layer = 0; layer < work.layers; ++layer) {
        Join *join = work.width > 1 ? &joins.emplace_back(graph, [](Message) noexcept {}) : nullptr;
        for (uint32_t column = 0; column < work.width; ++column) {
            Node &node = nodes.emplace_back(
                graph, [body = work.body(layer * work.width + column)](Message) noexcept { body(); });
            flow::make_edge(*last, node);
            if (join != nullptr) {
                flow::make_edge(node, *join);
            }
        }
        last = join != nullptr ? static_cast<flow::sender<Message> *>(join) : &nodes.back();
    }
    uint32_t done = 0;
    // It needs a task of its own: run at once, it would come back to nodes that are still locked.
    flow::continue_node<Message> again(graph, [&](Message) noexcept {
        if (++done < work.iterations) {
            start.try_put({});
        }
    });
    if (work.iterations > 1) {
        flow::make_edge(*last, again);
    }
    const auto replay = [&] {
        done = 0;
        start.try_put({});
        graph.wait_for_all();
    };
    return work.measure(replay).at("ns");
}

bench::Report measure(bench::Workload &work) {
    const tbb::global_control limit(tbb::global_control::max_allowed_parallelism, work.workers);
    const double queueing = measure_with<flow::queueing>(work);
    return {{"ns", std::min(queueing, measure_with<flow::lightweight>(work))}, {"queueing_ns", queueing}};
}

} // namespace

int main(int argc, char **argv) { return bench::drive(argc, argv, false, measure); }

// Adds nodes to graphs and sets their parameters.
#include "graph.hpp"

namespace cuda_double {
namespace {

bool is_zero(const void *start, const void *end) {
    return std::all_of(static_cast<const char *>(start), static_cast<const char *>(end),
                       [](char c) { return c == 0; });
}

/// The one member of the union that is in use, after a check that all other bytes are zero.
template <class T> T only(const CUgraphNodeParams &parameters, const T &member) {
    const char *start = reinterpret_cast<const char *>(&member);
    require(is_zero(parameters.reserved0, start) && is_zero(start + sizeof(T), &parameters + 1),
            "unused bytes of the node's parameters are not zero");
    return member;
}

template <class Parameters> NodeContent kernel_content(const Parameters &p) {
    const KernelWork work =
        kernel_work(p.func, {p.gridDimX, p.gridDimY, p.gridDimZ}, {p.blockDimX, p.blockDimY, p.blockDimZ},
                    p.sharedMemBytes, p.kernelParams, p.extra);
    return content_of(work, work.function->context);
}

template <class Parameters> NodeContent fill_content(const Parameters &p, CUcontext context) {
    require(p.height == 1 && p.width > 0,
            "the fill is empty, or has more than the one row that the double knows");
    require(p.elementSize >= 4 || p.value >> (8 * p.elementSize) == 0, "the value is wider than an element");
    return content_of(fill_work(p.dst, p.value, p.elementSize, p.width), find_context(context));
}

void add(CUgraphNode *out, CUgraph handle, const CUgraphNode *dependencies, size_t count,
         const std::function<NodeContent(Graph &)> &make) {
    require(out != nullptr, "no output");
    const auto graph = use_graph(handle);
    auto nodes = find_dependencies(*graph, dependencies, count);
    const auto node = add_node(*graph, std::move(nodes), make(*graph));
    if (node->condition) {
        node->condition->node = node->handle;
    }
    give(out, *node);
}

void set(CUgraphNode handle, const NodeContent &content) {
    const auto node = find<Node>(handle, CUDA_ERROR_INVALID_VALUE);
    use_graph(node->graph->handle);
    require(node->type == content.type, "the node is of another type");
    static_cast<NodeContent &>(*node) = content;
}

/// A handle may be made on the node's graph or on one that encloses it.
Ref<ConditionalHandle> find_condition(const Graph &graph, uint64_t id) {
    for (const auto &condition : graph.conditions) {
        if (condition->id == id) {
            return condition;
        }
    }
    require(graph.owner != nullptr, "the conditional handle is not of this graph");
    return find_condition(*graph.owner->graph, id);
}

NodeContent conditional_content(const Graph &graph, CUDA_CONDITIONAL_NODE_PARAMS &parameters) {
    const bool plain = parameters.size == 1 && parameters.type <= CU_GRAPH_COND_TYPE_WHILE;
    const bool if_else = parameters.size == 2 && parameters.type == CU_GRAPH_COND_TYPE_IF;
    const bool is_switch = parameters.size > 0 && parameters.type == CU_GRAPH_COND_TYPE_SWITCH;
    require(plain || (driver().version >= 12080 && (if_else || is_switch)),
            "this driver has no conditional node of that type and size");
    NodeContent content;
    content.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
    content.conditional_type = parameters.type;
    content.condition = find_condition(graph, parameters.handle);
    content.runs_in = find_context(parameters.ctx);
    require(content.condition->node == nullptr, "the conditional handle already has a node");
    require(content.condition->context == content.runs_in, "the conditional handle is of another context");
    // The array is the driver's, and lives as long as the node.
    auto bodies = std::make_shared<std::vector<CUgraph>>();
    for (unsigned i = 0; i < parameters.size; ++i) {
        give(&bodies->emplace_back(), *content.graphs.emplace_back(create<Graph>(nullptr, nullptr)));
    }
    parameters.phGraph_out = bodies->data();
    content.body_handles = bodies;
    return content;
}

void add_any(CUgraphNode *out, CUgraph handle, const CUgraphNode *dependencies, size_t count,
             CUgraphNodeParams *parameters) {
    add(out, handle, dependencies, count, [&](Graph &graph) {
        if (at(parameters).type == CU_GRAPH_NODE_TYPE_CONDITIONAL) {
            only(*parameters, parameters->conditional);
            return conditional_content(graph, parameters->conditional);
        }
        if (parameters->type == CU_GRAPH_NODE_TYPE_GRAPH) {
            only(*parameters, parameters->graph.graph);
            return child_content(*use_graph(parameters->graph.graph));
        }
        return content_of(parameters);
    });
}

} // namespace

NodeContent content_of(const Work &work, const Ref<Context> &context) {
    constexpr CUgraphNodeType types[] = {CU_GRAPH_NODE_TYPE_EMPTY, CU_GRAPH_NODE_TYPE_KERNEL,
                                         CU_GRAPH_NODE_TYPE_MEMCPY, CU_GRAPH_NODE_TYPE_MEMSET,
                                         CU_GRAPH_NODE_TYPE_HOST};
    NodeContent content;
    content.type = types[work.index()];
    content.work = work;
    content.runs_in = context;
    return content;
}

NodeContent content_of(const CUDA_KERNEL_NODE_PARAMS *parameters) { return kernel_content(at(parameters)); }

NodeContent content_of(const CUDA_MEMCPY3D *parameters, CUcontext context) {
    const CUDA_MEMCPY3D &p = at(parameters);
    require(p.WidthInBytes > 0 && p.Height == 1 && p.Depth == 1 && p.srcY + p.srcZ + p.dstY + p.dstZ == 0,
            "the copy is empty, or has more than the one row that the double knows");
    require(p.reserved0 == nullptr && p.reserved1 == nullptr && p.srcLOD == 0 && p.dstLOD == 0,
            "reserved fields are not zero");
    const uint64_t to =
        p.dstMemoryType == CU_MEMORYTYPE_HOST ? reinterpret_cast<uint64_t>(p.dstHost) : p.dstDevice;
    const uint64_t from =
        p.srcMemoryType == CU_MEMORYTYPE_HOST ? reinterpret_cast<uint64_t>(p.srcHost) : p.srcDevice;
    return content_of(
        copy_work(to + p.dstXInBytes, p.dstMemoryType, from + p.srcXInBytes, p.srcMemoryType, p.WidthInBytes),
        find_context(context));
}

NodeContent content_of(const CUDA_MEMSET_NODE_PARAMS *parameters, CUcontext context) {
    return fill_content(at(parameters), context);
}

NodeContent content_of(const CUDA_HOST_NODE_PARAMS *parameters) {
    require(at(parameters).fn != nullptr, "the function is null");
    return content_of(HostWork{parameters->fn, parameters->userData}, nullptr);
}

NodeContent content_of(const CUgraphNodeParams *parameters) {
    const CUgraphNodeParams &p = at(parameters);
    switch (p.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL:
        return kernel_content(only(p, p.kernel));
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        require(only(p, p.memcpy).flags == 0 && p.memcpy.reserved == 0, "reserved fields are not zero");
        return content_of(&p.memcpy.copyParams, p.memcpy.copyCtx);
    case CU_GRAPH_NODE_TYPE_MEMSET:
        return fill_content(only(p, p.memset), p.memset.ctx);
    case CU_GRAPH_NODE_TYPE_HOST: {
        const CUDA_HOST_NODE_PARAMS host{only(p, p.host).fn, p.host.userData};
        return content_of(&host);
    }
    case CU_GRAPH_NODE_TYPE_EMPTY:
        require(is_zero(p.reserved0, &p + 1), "unused bytes of the node's parameters are not zero");
        return {};
    default:
        misuse(CUDA_ERROR_NOT_SUPPORTED, "not possible for this type of node");
    }
}

} // namespace cuda_double

using namespace cuda_double;

CUresult cuGraphAddEmptyNode(CUgraphNode *out, CUgraph graph, const CUgraphNode *after, size_t count) {
    return call(__func__, [&] { add(out, graph, after, count, [](Graph &) { return NodeContent{}; }); });
}

CUresult cuGraphAddKernelNode(CUgraphNode *out, CUgraph graph, const CUgraphNode *after, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS *parameters) {
    return call(__func__,
                [&] { add(out, graph, after, count, [&](Graph &) { return content_of(parameters); }); });
}

CUresult cuGraphAddMemcpyNode(CUgraphNode *out, CUgraph graph, const CUgraphNode *after, size_t count,
                              const CUDA_MEMCPY3D *parameters, CUcontext context) {
    return call(__func__, [&] {
        add(out, graph, after, count, [&](Graph &) { return content_of(parameters, context); });
    });
}

CUresult cuGraphAddMemsetNode(CUgraphNode *out, CUgraph graph, const CUgraphNode *after, size_t count,
                              const CUDA_MEMSET_NODE_PARAMS *parameters, CUcontext context) {
    return call(__func__, [&] {
        add(out, graph, after, count, [&](Graph &) { return content_of(parameters, context); });
    });
}

CUresult cuGraphAddHostNode(CUgraphNode *out, CUgraph graph, const CUgraphNode *after, size_t count,
                            const CUDA_HOST_NODE_PARAMS *parameters) {
    return call(__func__,
                [&] { add(out, graph, after, count, [&](Graph &) { return content_of(parameters); }); });
}

CUresult cuGraphAddChildGraphNode(CUgraphNode *out, CUgraph graph, const CUgraphNode *after, size_t count,
                                  CUgraph child) {
    return call(__func__, [&] {
        add(out, graph, after, count, [&](Graph &) { return child_content(*use_graph(child)); });
    });
}

CUresult cuGraphAddNode(CUgraphNode *out, CUgraph graph, const CUgraphNode *after, size_t count,
                        CUgraphNodeParams *parameters) {
    return call(__func__, [&] { add_any(out, graph, after, count, parameters); });
}

CUresult cuGraphAddNode_v2(CUgraphNode *out, CUgraph graph, const CUgraphNode *after,
                           const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *parameters) {
    return call(__func__, [&] {
        require(edges == nullptr || is_zero(edges, edges + count), "the double knows only plain edges");
        add_any(out, graph, after, count, parameters);
    });
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle *out, CUgraph handle, CUcontext context,
                                        unsigned default_value, unsigned flags) {
    return call(__func__, [&] {
        require(out != nullptr && flags <= CU_GRAPH_COND_ASSIGN_DEFAULT, "no output, or unknown flags");
        const ConditionalHandle condition{++driver().last_number << 32U, find_context(context), flags != 0,
                                          default_value};
        use_graph(handle)->conditions.push_back(std::make_shared<ConditionalHandle>(condition));
        *out = condition.id;
    });
}

CUresult cuGraphKernelNodeSetParams(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS *parameters) {
    return call(__func__, [&] { set(node, content_of(parameters)); });
}

CUresult cuGraphMemcpyNodeSetParams(CUgraphNode node, const CUDA_MEMCPY3D *parameters) {
    return call(__func__, [&] {
        set(node, content_of(parameters, static_cast<CUcontext>(current_context()->handle)));
    });
}

CUresult cuGraphMemsetNodeSetParams(CUgraphNode node, const CUDA_MEMSET_NODE_PARAMS *parameters) {
    return call(__func__, [&] {
        set(node, content_of(parameters, static_cast<CUcontext>(current_context()->handle)));
    });
}

CUresult cuGraphHostNodeSetParams(CUgraphNode node, const CUDA_HOST_NODE_PARAMS *parameters) {
    return call(__func__, [&] { set(node, content_of(parameters)); });
}

CUresult cuGraphNodeSetParams(CUgraphNode node, CUgraphNodeParams *parameters) {
    return call(__func__, [&] { set(node, content_of(parameters)); });
}

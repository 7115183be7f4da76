// A CUDA graph built by hand with the driver API, which is opened at run time.
#include "workload.hpp"

#include <cuda.h>
#include <dlfcn.h>

/// The first macro expands a name to its versioned form.
#define CU(function, ...) CU_SYMBOL(function, __VA_ARGS__)
#define CU_SYMBOL(symbol, ...)                                                            \
    do {                                                                                  \
        static const auto call = reinterpret_cast<decltype(&(symbol))>(find(#symbol));    \
        if (const CUresult code = call(__VA_ARGS__); code != CUDA_SUCCESS) {              \
            throw std::runtime_error(#symbol " gave CUDA error " + std::to_string(code)); \
        }                                                                                 \
    } while (false)

namespace {

/// Counts down, and has the loop go on until that reaches 0.
constexpr const char *again_ptx = R"(
.version 8.0
.target sm_52
.address_size 64
.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);
.visible .entry again(.param .u64 condition, .param .u64 left)
{
    .reg .b32 %left;
    .reg .b64 %word;
    ld.param.u64 %word, [left];
    ld.u32 %left, [%word];
    sub.u32 %left, %left, 1;
    st.u32 [%word], %left;
    ld.param.u64 %word, [condition];
    {
        .param .b64 param0;
        .param .b32 param1;
        st.param.b64 [param0], %word;
        st.param.b32 [param1], %left;
        call.uni cudaGraphSetConditional, (param0, param1);
    }
    ret;
})";

void *find(const char *name) {
    static void *const library = dlopen("libcuda.so.1", RTLD_NOW);
    void *symbol = library != nullptr ? dlsym(library, name) : nullptr;
    if (symbol == nullptr) {
        throw bench::Unsupported(library == nullptr ? "there is no GPU"
                                                    : std::string("the driver lacks ") + name);
    }
    return symbol;
}

CUcontext open_gpu() {
    if (reinterpret_cast<decltype(&cuInit)>(find("cuInit"))(0) != CUDA_SUCCESS) {
        throw bench::Unsupported("there is no GPU");
    }
    CUcontext context = nullptr;
    CU(cuDevicePrimaryCtxRetain, &context, 0);
    CU(cuCtxPushCurrent, context);
    return context;
}

CUfunction load(const char *ptx, const char *name) {
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    CU(cuModuleLoadDataEx, &module, ptx, 0, nullptr, nullptr);
    CU(cuModuleGetFunction, &function, module, name);
    return function;
}

CUgraphNode add_kernel(CUgraph graph, CUgraphNode after, CUfunction function, std::vector<void *> arguments) {
    const CUDA_KERNEL_NODE_PARAMS parameters{function,         1,       1,       1,      1, 1, 1, 0,
                                             arguments.data(), nullptr, nullptr, nullptr};
    CUgraphNode node = nullptr;
    CU(cuGraphAddKernelNode, &node, graph, &after, after != nullptr ? 1 : 0, &parameters);
    return node;
}

/// Returns the node that stands for the last layer.
CUgraphNode add_layers(CUgraph graph, bench::Workload &work, CUdeviceptr cells) {
    CUfunction step = load(bench::step_ptx, "step");
    CUgraphNode last = nullptr;
    for (uint32_t index = 0; index < work.size();) {
        std::vector<CUgraphNode> layer;
        for (; layer.size() < work.width; ++index) {
            CUdeviceptr to = cells + index * sizeof(bench::Cell);
            CUdeviceptr from = cells + work.source(index) * sizeof(bench::Cell);
            layer.push_back(add_kernel(graph, last, step, {&to, &from, &work.rounds}));
        }
        last = layer[0];
        if (layer.size() > 1) {
            CU(cuGraphAddEmptyNode, &last, graph, layer.data(), layer.size());
        }
    }
    return last;
}

void add_loop(CUgraph graph, CUcontext context, bench::Workload &work, CUdeviceptr cells) {
    CUdeviceptr left = 0;
    CU(cuMemAlloc, &left, sizeof(uint32_t));
    const CUDA_MEMSET_NODE_PARAMS start{left, 0, work.iterations, sizeof(uint32_t), 1, 1};
    CUgraphNode reset = nullptr;
    CU(cuGraphAddMemsetNode, &reset, graph, nullptr, 0, &start, context);

    CUgraphConditionalHandle handle = 0;
    CU(cuGraphConditionalHandleCreate, &handle, graph, context, 1, CU_GRAPH_COND_ASSIGN_DEFAULT);
    CUgraphNodeParams parameters{};
    parameters.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
    parameters.conditional = {handle, CU_GRAPH_COND_TYPE_WHILE, 1, nullptr, context};
    CUgraphNode loop = nullptr;
#if CUDA_VERSION >= 13000
    CU(cuGraphAddNode, &loop, graph, &reset, nullptr, 1, &parameters);
#else
    CU(cuGraphAddNode, &loop, graph, &reset, 1, &parameters);
#endif
    CUgraph body = parameters.conditional.phGraph_out[0];
    add_kernel(body, add_layers(body, work, cells), load(again_ptx, "again"), {&handle, &left});
}

/// The process ends soon after, which frees all this.
bench::Report measure(bench::Workload &work) {
    CUcontext context = open_gpu();
    const size_t bytes = work.cells.size() * sizeof(bench::Cell);
    CUstream stream = nullptr;
    CUdeviceptr cells = 0;
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    CU(cuMemAlloc, &cells, bytes);
    CU(cuMemsetD8Async, cells, 0, bytes, stream);
    CU(cuGraphCreate, &graph, 0);
    if (work.iterations > 1) {
        add_loop(graph, context, work, cells);
    } else {
        add_layers(graph, work, cells);
    }
    CU(cuGraphInstantiateWithFlags, &executable, graph, 0);
    const auto replay = [&] {
        CU(cuGraphLaunch, executable, stream);
        CU(cuStreamSynchronize, stream);
    };
    return work.measure(replay, [&] {
        CU(cuMemcpyDtoHAsync, work.cells.data(), cells, bytes, stream);
        CU(cuStreamSynchronize, stream);
    });
}

} // namespace

int main(int argc, char **argv) { return bench::drive(argc, argv, true, measure); }

// The double enforces the rules that it claims to. Without these, a test that passes over it would prove
// little.
#include "double/control.hpp"
#include "support/harness.hpp"

#ifndef HAVE_CUDA_H

TEST(is_built) { SKIP("there is no cuda.h: use ./dev test, or set TUTTI_CUDA_INCLUDE_DIR"); }

#else

#include <cuda.h>

#include <sys/wait.h>
#include <unistd.h>

#define CU(function, ...) CHECK_EQ(CUDA_DRIVER(function)(__VA_ARGS__), CUDA_SUCCESS)
#define CU_GIVES(code, function, ...) CHECK_EQ(CUDA_DRIVER(function)(__VA_ARGS__), CUDA_ERROR_##code)

namespace {

constexpr char kernels[] = R"(
.version 8.3
.target sm_52
.address_size 64
.extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);

// Adds 1 to a counter, and sets a condition to the limit less the counter.
.visible .entry count(.param .u64 counter, .param .u32 limit, .param .u64 handle) {
    .reg .b32 %r<3>;
    .reg .b64 %d<2>;
    ld.param.u64 %d0, [counter];
    atom.add.u32 %r0, [%d0], 1;
    ld.param.u32 %r1, [limit];
    sub.u32 %r2, %r1, %r0;
    add.u32 %r2, %r2, -1;
    ld.param.u64 %d1, [handle];
    {
        .param .b64 a;
        .param .b32 b;
        st.param.b64 [a], %d1;
        st.param.b32 [b], %r2;
        call.uni cudaGraphSetConditional, (a, b);
    }
    ret;
}

// Reverses a block's four values through shared memory.
.visible .entry reverse(.param .u64 values) {
    .shared .align 4 .b8 tile[16];
    .reg .b32 %r<4>;
    .reg .b64 %d<2>;
    ld.param.u64 %d0, [values];
    mov.u32 %r0, %tid.x;
    mad.wide.u32 %d1, %r0, 4, %d0;
    ld.u32 %r1, [%d1];
    mov.u32 %r2, tile;
    mad.lo.s32 %r3, %r0, 4, %r2;
    st.shared.u32 [%r3], %r1;
    bar.sync 0;
    mad.lo.s32 %r3, %r0, -4, %r2;
    ld.shared.u32 %r1, [%r3+12];
    st.u32 [%d1], %r1;
    ret;
})";

void synchronize() { CHECK_EQ(CUDA_DRIVER(cuCtxSynchronize)(), CUDA_SUCCESS); }

/// Device 0 with its context current, two streams and four zeroed integers.
struct Gpu {
    Gpu() {
        CU(cuInit, 0);
        CU(cuDevicePrimaryCtxRetain, &context, 0);
        CU(cuCtxSetCurrent, context);
        CU(cuStreamCreate, &first, CU_STREAM_NON_BLOCKING);
        CU(cuStreamCreate, &second, CU_STREAM_NON_BLOCKING);
        CU(cuEventCreate, &event, 0);
        CU(cuMemAlloc, &memory, 16);
        CU(cuModuleLoadData, &module, kernels);
        CU(cuMemsetD32Async, memory, 0, 4, first);
        synchronize();
    }

    int read(size_t index = 0) const {
        synchronize();
        return static_cast<int *>(control.peek(memory, 16))[index];
    }

    CUfunction function(const char *name) const {
        CUfunction found = nullptr;
        CU(cuModuleGetFunction, &found, module, name);
        return found;
    }

    void reverse(unsigned threads) {
        void *parameters[] = {&memory};
        CU(cuLaunchKernel, function("reverse"), 1, 1, 1, threads, 1, 1, 0, first, parameters, nullptr);
    }

    CUDA_MEMSET_NODE_PARAMS fill(unsigned value, size_t index = 0, size_t count = 1) const {
        return {memory + 4 * index, 0, value, 4, count, 1};
    }

    CUgraphNode add_fill(CUgraph graph, unsigned value, size_t index = 0) const {
        CUgraphNode node = nullptr;
        const auto parameters = fill(value, index);
        CU(cuGraphAddMemsetNode, &node, graph, nullptr, 0, &parameters, context);
        return node;
    }

    CUresult add_conditional(CUgraph graph, CUgraphConditionalNodeType type, unsigned size, unsigned value) {
        CU(cuGraphConditionalHandleCreate, &condition, graph, context, value, CU_GRAPH_COND_ASSIGN_DEFAULT);
        CUgraphNodeParams parameters{};
        parameters.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
        parameters.conditional = {condition, type, size, nullptr, context};
        CUgraphNode node = nullptr;
        const CUresult result = CUDA_DRIVER(cuGraphAddNode)(&node, graph, nullptr, 0, &parameters);
        bodies = parameters.conditional.phGraph_out;
        return result;
    }

    CUgraphExec launch(CUgraph graph) const {
        CUgraphExec exec = nullptr;
        CU(cuGraphInstantiate, &exec, graph, 0);
        CU(cuGraphLaunch, exec, first);
        return exec;
    }

    cuda_double::Control &control = *cuda_double::control();
    CUcontext context = nullptr;
    CUstream first = nullptr, second = nullptr;
    CUevent event = nullptr;
    CUdeviceptr memory = 0;
    CUmodule module = nullptr;
    CUgraphConditionalHandle condition = 0;
    CUgraph *bodies = nullptr;
};

CUgraph new_graph() {
    CUgraph graph = nullptr;
    CU(cuGraphCreate, &graph, 0);
    return graph;
}

} // namespace

TEST(streams_are_ordered_only_by_events) {
    Gpu gpu;
    gpu.control.set_order(cuda_double::Order::newest_first);
    for (const bool wait : {false, true}) {
        gpu.control.hold();
        CU(cuMemsetD32Async, gpu.memory, 1, 1, gpu.first);
        CU(cuEventRecord, gpu.event, gpu.first);
        if (wait) {
            CU(cuStreamWaitEvent, gpu.second, gpu.event, 0);
        }
        CU(cuMemsetD32Async, gpu.memory, 2, 1, gpu.second);
        CU_GIVES(NOT_READY, cuEventQuery, gpu.event);
        CHECK_EQ(gpu.control.pending_work(), 2);
        gpu.control.release();
        CHECK_EQ(gpu.read(), wait ? 2 : 1);
    }
}

TEST(ptx_is_interpreted_unless_a_host_function_is_registered) {
    Gpu gpu;
    const int values[] = {1, 2, 3, 4};
    CU(cuMemcpyHtoDAsync, gpu.memory, values, sizeof values, gpu.first);
    gpu.reverse(4);
    CHECK(gpu.read(0) == 4 && gpu.read(1) == 3 && gpu.read(3) == 1);
    gpu.control.register_kernel("rev*", {8},
                                [](cuda_double::Launch &launch) { *launch.array<int>(0, 1) = 9; });
    gpu.reverse(4);
    CHECK_EQ(gpu.read(), 9);
}

TEST(a_fault_is_sticky_and_reaches_only_stream_callbacks) {
    Gpu gpu;
    static CUresult seen = CUDA_SUCCESS;
    gpu.control.hold();
    gpu.reverse(5);
    CU(cuLaunchHostFunc, gpu.first, [](void *) { CHECK(false); }, nullptr);
    CU(cuStreamAddCallback, gpu.first, [](CUstream, CUresult status, void *) { seen = status; }, nullptr, 0);
    gpu.control.release();
    CU_GIVES(ILLEGAL_ADDRESS, cuStreamSynchronize, gpu.first);
    CU_GIVES(ILLEGAL_ADDRESS, cuEventRecord, gpu.event, gpu.second);
    CHECK_EQ(seen, CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_CONTAINS(gpu.control.take_violations(), "reverse: touched memory");
}

TEST(calls_need_a_context_and_may_not_come_from_callbacks) {
    Gpu gpu;
    CU(cuLaunchHostFunc, gpu.first, [](void *) { CU_GIVES(NOT_PERMITTED, cuStreamQuery, nullptr); }, nullptr);
    synchronize();
    CHECK_CONTAINS(gpu.control.take_violations(), "callback");
    CU(cuCtxPopCurrent, nullptr);
    CU_GIVES(INVALID_CONTEXT, cuMemAlloc, &gpu.memory, 4);
    CHECK_CONTAINS(gpu.control.take_violations(), "no context");
}

TEST(pool_memory_is_valid_only_in_stream_order) {
    Gpu gpu;
    CUdeviceptr memory = 0;
    gpu.control.hold_stream(gpu.first, true);
    CU(cuMemAllocAsync, &memory, 4, gpu.first);
    CU(cuMemsetD8Async, memory, 0, 4, gpu.second);
    CU_GIVES(ILLEGAL_ADDRESS, cuStreamSynchronize, gpu.second);
    CHECK_CONTAINS(gpu.control.take_violations(), "before its stream allocated it");
}

TEST(leaks_are_counted_also_after_a_reset) {
    Gpu gpu;
    CU(cuStreamDestroy, gpu.first);
    CU(cuModuleUnload, gpu.module);
    CU(cuDevicePrimaryCtxRelease, 0);
    CHECK_EQ(gpu.control.leaks(), "event 1\nmemory 1\nstream 1\n");
    CU_GIVES(CONTEXT_IS_DESTROYED, cuMemFree, gpu.memory);
    CHECK_CONTAINS(gpu.control.take_violations(), "released");
}

TEST(any_call_can_be_made_to_fail) {
    Gpu gpu;
    gpu.control.reset_calls();
    gpu.control.fail_call(nullptr, CUDA_ERROR_UNKNOWN, 1);
    CU(cuStreamQuery, gpu.first);
    CU_GIVES(UNKNOWN, cuMemFree, gpu.memory);
    CU(cuMemFree, gpu.memory);
    CHECK_EQ(gpu.control.stop_failing(), "cuMemFree");
    CHECK_EQ(gpu.control.call_report(), "cuMemFree 2\ncuStreamQuery 1\n");
}

TEST(an_older_driver_lacks_symbols_ptx_and_node_types) {
    Gpu gpu;
    gpu.control.set_driver_version(12040);
    CHECK(CUDA_DRIVER(cuEventElapsedTime_v2) == nullptr && dlerror() != nullptr);
    CHECK(CUDA_DRIVER(cuFuncGetParamInfo) != nullptr);
    CHECK_EQ(gpu.add_conditional(new_graph(), CU_GRAPH_COND_TYPE_IF, 2, 0), CUDA_ERROR_INVALID_VALUE);
    CHECK_CONTAINS(gpu.control.take_violations(), "no conditional node of that type");
    gpu.control.set_driver_version(12020);
    CU_GIVES(UNSUPPORTED_PTX_VERSION, cuModuleLoadData, &gpu.module, kernels);
}

TEST(a_forked_child_has_no_driver) {
    const Gpu gpu;
    const pid_t child = fork();
    if (child == 0) {
        CU_GIVES(NOT_INITIALIZED, cuInit, 0);
        _exit(0);
    }
    int status = 1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

TEST(conditional_nodes_branch_and_loop) {
    Gpu gpu;
    CUgraph graph = new_graph();
    CHECK_EQ(gpu.add_conditional(graph, CU_GRAPH_COND_TYPE_IF, 2, 0), CUDA_SUCCESS);
    gpu.add_fill(gpu.bodies[0], 5, 1);
    gpu.add_fill(gpu.bodies[1], 6, 1);
    CHECK_EQ(gpu.add_conditional(graph, CU_GRAPH_COND_TYPE_SWITCH, 1, 1), CUDA_SUCCESS);
    gpu.add_fill(gpu.bodies[0], 7, 2);
    CHECK_EQ(gpu.add_conditional(graph, CU_GRAPH_COND_TYPE_WHILE, 1, 1), CUDA_SUCCESS);
    unsigned limit = 10;
    void *arguments[] = {&gpu.memory, &limit, &gpu.condition};
    const CUDA_KERNEL_NODE_PARAMS count{
        gpu.function("count"), 1, 1, 1, 1, 1, 1, 0, arguments, nullptr, nullptr, nullptr};
    CUgraphNode node = nullptr;
    CU(cuGraphAddKernelNode, &node, gpu.bodies[0], nullptr, 0, &count);
    CUgraphExec exec = gpu.launch(graph);
    limit = 25;
    CU(cuGraphExecKernelNodeSetParams, exec, node, &count);
    CHECK(gpu.read(0) == 10 && gpu.read(1) == 6 && gpu.read(2) == 0);
    CU(cuGraphLaunch, exec, gpu.second);
    CHECK_EQ(gpu.read(), 25);

    CU_GIVES(NOT_SUPPORTED, cuGraphInstantiate, &exec, graph, 0);
    CU_GIVES(NOT_SUPPORTED, cuGraphAddChildGraphNode, &node, new_graph(), nullptr, 0, graph);
    CU(cuGraphExecDestroy, exec);
    const CUDA_HOST_NODE_PARAMS host{[](void *) {}, nullptr};
    CU(cuGraphAddHostNode, &node, gpu.bodies[0], nullptr, 0, &host);
    CU_GIVES(INVALID_VALUE, cuGraphInstantiate, &exec, graph, 0);
    CHECK_CONTAINS(gpu.control.take_violations(), "body has a host node");
}

TEST(updates_keep_the_shape_and_spare_earlier_launches) {
    Gpu gpu;
    CUgraph graph = new_graph(), other = new_graph();
    CUgraphNode node = gpu.add_fill(graph, 1);
    gpu.control.hold();
    CUgraphExec exec = gpu.launch(graph);
    const auto longer = gpu.fill(2, 0, 2);
    CU_GIVES(INVALID_VALUE, cuGraphExecMemsetNodeSetParams, exec, node, &longer, gpu.context);
    CUgraphExecUpdateResultInfo info{};
    CU_GIVES(GRAPH_EXEC_UPDATE_FAILURE, cuGraphExecUpdate, exec, other, &info);
    CHECK_EQ(info.result, CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED);
    gpu.add_fill(other, 3, 1);
    CU(cuGraphExecUpdate, exec, other, &info);
    CU(cuGraphLaunch, exec, gpu.second);
    CU(cuGraphExecDestroy, exec);
    gpu.control.release();
    CHECK(gpu.read(0) == 1 && gpu.read(1) == 3);
}

TEST(a_capture_records_forks_and_is_spoiled_by_unsafe_calls) {
    Gpu gpu;
    CUgraph graph = nullptr;
    for (const bool join : {false, true}) {
        CU(cuStreamBeginCapture, gpu.first, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
        CU(cuEventRecord, gpu.event, gpu.first);
        CU(cuStreamWaitEvent, gpu.second, gpu.event, 0);
        CU(cuMemsetD32Async, gpu.memory, 8, 1, gpu.second);
        if (join) {
            CU(cuEventRecord, gpu.event, gpu.second);
            CU(cuStreamWaitEvent, gpu.first, gpu.event, 0);
            CU(cuStreamEndCapture, gpu.first, &graph);
        } else {
            CU_GIVES(STREAM_CAPTURE_UNJOINED, cuStreamEndCapture, gpu.first, &graph);
        }
    }
    CHECK_EQ(gpu.read(), 0);
    gpu.launch(graph);
    CHECK_EQ(gpu.read(), 8);

    CU(cuStreamBeginCapture, gpu.first, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    CU_GIVES(STREAM_CAPTURE_UNSUPPORTED, cuMemAlloc, &gpu.memory, 4);
    CU_GIVES(STREAM_CAPTURE_INVALIDATED, cuStreamEndCapture, gpu.first, &graph);
    CHECK(graph == nullptr);
}

#endif

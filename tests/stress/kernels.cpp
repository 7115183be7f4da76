#include "kernels.hpp"

#include "features.hpp"

#include <algorithm>

namespace stress {
namespace {

constexpr uint32_t BLOCK = 8;

template <class T> T argument(void *const *arguments, size_t index) {
    return *static_cast<const T *>(arguments[index]);
}

int32_t affine_block(const tutti_block *block, void *const *arguments) {
    const uint32_t first = block->index.x * BLOCK;
    affine_here(argument<uint32_t *>(arguments, 0) + first,
                std::min(BLOCK, argument<uint32_t>(arguments, 1) - first), argument<uint32_t>(arguments, 2),
                argument<uint32_t>(arguments, 3));
    return 0;
}

int32_t combine_block(const tutti_block *block, void *const *arguments) {
    const uint32_t first = block->index.x * BLOCK;
    combine_here(argument<uint32_t *>(arguments, 0) + first, argument<uint32_t *>(arguments, 1) + first,
                 std::min(BLOCK, argument<uint32_t>(arguments, 2) - first));
    return 0;
}

tutti_kernel *create_kernel(Round &round, const char *name, tutti_kernel_fn function) {
    auto options = sized<tutti_kernel_options>();
    options.name = name;
    options.function = function;
    options.image = round.machine.ptx.c_str();
    options.data = &round;
    options.drop = [](void *owner) { REQUIRE(--static_cast<Round *>(owner)->drops_due >= 0); };
    ++round.drops_due;
    tutti_kernel *kernel = nullptr;
    OK(tutti_kernel_create(&options, &kernel));
    return kernel;
}

void launch(Round &round, Sink sink, const tutti_kernel *kernel, uint32_t count,
            std::initializer_list<tutti_argument> arguments) {
    const tutti_geometry geometry{{(count + BLOCK - 1) / BLOCK, 1, 1}, {BLOCK, 1, 1}, 0};
    if (sink.stream != nullptr) {
        WORKS(round,
              tutti_stream_launch(sink.stream, kernel, &geometry, arguments.begin(), arguments.size()));
        COUNT("streams: launches");
    } else {
        WORKS(round, tutti_command_buffer_launch(sink.buffer, sink.scope, kernel, &geometry,
                                                 arguments.begin(), arguments.size()));
    }
}

void run_affine(Round &round, Sink sink, const tutti_instruction *instruction, const tutti_geometry *geometry,
                void *words, uint32_t count, uint32_t factor, uint32_t addend) {
    tutti_scope *scope = nullptr;
    OK(tutti_scope_create(&scope));
    OK(tutti_scope_set_pointer(scope, "words", words, count * WORD));
    OK(tutti_scope_set_integer(scope, "count", count));
    OK(tutti_scope_set_integer(scope, "factor", factor));
    OK(tutti_scope_set_integer(scope, "addend", addend));
    WORKS(round, sink.stream != nullptr ? tutti_instruction_run(instruction, scope, sink.stream, geometry)
                                        : tutti_command_buffer_add_instruction(sink.buffer, sink.scope,
                                                                               instruction, scope, geometry));
    OK(tutti_scope_destroy(scope));
}

struct Callback {
    Round &round;
    std::function<bool(tutti_status)> call;
};

} // namespace

Kernels::Kernels(Round &round)
    : round(round), affine_kernel(create_kernel(round, "affine", affine_block)),
      combine_kernel(create_kernel(round, "combine", combine_block)),
      fault_kernel(create_kernel(round, "fault", [](const tutti_block *, void *const *) { return 719; })),
      compiled(round.machine.compile_affine(Affine::plain, round.sites.back().scheduler, true)),
      with_barriers(round.machine.compile_affine(Affine::with_barriers, round.sites.back().scheduler, true)),
      without_barriers(
          round.machine.compile_affine(Affine::without_barriers, round.sites.back().scheduler, true)) {}

Kernels::~Kernels() {
    for (tutti_instruction *instruction : {compiled, with_barriers, without_barriers}) {
        OK(tutti_instruction_destroy(instruction));
    }
    for (tutti_kernel *kernel : {affine_kernel, combine_kernel, fault_kernel}) {
        OK(tutti_kernel_destroy(kernel));
    }
}

void Kernels::affine(Sink sink, void *words, uint32_t count, uint32_t factor, uint32_t addend) const {
    launch(round, sink, affine_kernel, count,
           {{static_cast<void *>(&words), sizeof words}, {&count, WORD}, {&factor, WORD}, {&addend, WORD}});
}

void Kernels::compiled_affine(Sink sink, void *words, uint32_t count, uint32_t factor,
                              uint32_t addend) const {
    if (!round.machine.affine_runs_on_gpu && is_gpu(device_of(sink))) {
        return affine(sink, words, count, factor, addend);
    }
    run_affine(round, sink, compiled, nullptr, words, count, factor, addend);
    COUNT("compiler: launches of a compiled kernel");
}

void Kernels::cooperative_affine(Sink sink, void *words, uint32_t count, uint32_t factor,
                                 uint32_t addend) const {
    const bool on_gpu = is_gpu(device_of(sink));
    if (on_gpu && !round.machine.affine_runs_on_gpu) {
        return affine(sink, words, count, factor, addend);
    }
    const tutti_geometry geometry{{count / BLOCK + 1, 1, 1}, {BLOCK, 1, 1}, 0};
    run_affine(round, sink, on_gpu && round.machine.driver != nullptr ? without_barriers : with_barriers,
               &geometry, words, count, factor, addend);
    if (on_gpu) {
        COUNT("compiler: cooperative launches on a GPU");
    } else {
        COUNT("compiler: cooperative launches on the CPU");
    }
}

void Kernels::combine(Sink sink, void *to, const void *from, uint32_t count) const {
    launch(
        round, sink, combine_kernel, count,
        {{static_cast<void *>(&to), sizeof to}, {static_cast<void *>(&from), sizeof from}, {&count, WORD}});
}

void Kernels::fail(tutti_stream *stream, Random &random) const {
    if (!is_gpu(device_of({stream})) && random.one_in(2)) {
        launch(round, {stream}, fault_kernel, 1 + random.below(40), {});
        COUNT("failures: kernels");
    } else {
        add_callback(round, stream, [](tutti_status) { return false; });
        COUNT("failures: callbacks");
    }
}

void affine_here(uint32_t *words, uint32_t count, uint32_t factor, uint32_t addend) {
    std::for_each_n(words, count, [&](uint32_t &word) { word = word * factor + addend; });
}

void combine_here(uint32_t *to, const uint32_t *from, uint32_t count) {
    std::transform(to, to + count, from, to, [](uint32_t own, uint32_t other) { return own * 31 + other; });
}

bool is_gpu(const tutti_device *device) {
    auto properties = sized<tutti_device_properties>();
    OK(tutti_device_get_properties(device, &properties));
    return properties.architecture == TUTTI_ARCHITECTURE_CUDA;
}

tutti_device *device_of(Sink sink) {
    tutti_device *device = nullptr;
    OK(sink.stream != nullptr ? tutti_stream_get_device(sink.stream, &device)
                              : tutti_command_buffer_get_device(sink.buffer, &device));
    return device;
}

void add_callback(Round &round, tutti_stream *stream, std::function<bool(tutti_status)> callback) {
    const tutti_stream_fn call = [](void *arg, tutti_status status) {
        const std::unique_ptr<Callback> own(static_cast<Callback *>(arg));
        const bool succeeded = own->call(EXPECT(status, TUTTI_OK, TUTTI_DEVICE_ERROR));
        COUNT("streams: callbacks");
        REQUIRE(--own->round.callbacks_due >= 0);
        return succeeded ? 0 : 1;
    };
    ++round.callbacks_due;
    OK(tutti_stream_add_callback(stream, call, new Callback{round, std::move(callback)}));
}

void add_kernels(Round &round) {
    round.kernels = std::make_shared<Kernels>(round);
    round.disposals.push_back({false, [&round] { round.kernels = nullptr; }});
}

void lower_kernels(Actor &actor) {
    tutti_compiler *compiler = nullptr;
    tutti_compilation *compilation = nullptr;
    auto setup = sized<tutti_compiler_options>();
    setup.flags = TUTTI_COMPILER_NO_CACHE;
    auto options = sized<tutti_compile_options>();
    options.targets = TUTTI_TARGET_CPU;
    options.last_stage = TUTTI_COMPILE_STAGE_LOWER;
    tutti_kernel_group groups[] = {affine_group(), affine_group()};
    const bool is_wrong = actor.random.one_in(2);
    groups[1].statements = is_wrong ? "words = (" : "words = factor";
    OK(tutti_compiler_create(actor.random.among(actor.round.sites).scheduler, &setup, &compiler));
    OK(tutti_compiler_compile(compiler, groups, 2, &options, &compilation));
    OK(tutti_compiler_destroy(compiler));
    if (actor.may_wait && actor.random.one_in(2)) {
        EXPECT(tutti_compilation_wait(compilation, TUTTI_FOREVER),
               is_wrong ? TUTTI_COMPILE_FAILED : TUTTI_OK);
    }
    OK(tutti_compilation_destroy(compilation));
    COUNT("compiler: compilations, as far as lowering");
}

} // namespace stress

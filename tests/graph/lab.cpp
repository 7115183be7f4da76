#include "graph/lab.hpp"

#include <unistd.h>

namespace graph {
namespace {

const char *const ptx =
#include "kernels_ptx.inc"
    ;

void mix_on_cpu(const tutti::Block &, uint32_t *to, uint32_t factor, const uint32_t *from, uint32_t addend) {
    *to = *to * factor + *from + addend;
}

void count_up_on_cpu(const tutti::Block &, uint32_t *counter, bool *done, uint32_t limit) {
    *done = ++*counter >= limit;
}

} // namespace

void until(const std::function<bool()> &holds) {
    while (!holds()) {
        usleep(100);
    }
}

std::string kinds(tutti::GraphRef graph) {
    std::string letters;
    for (size_t index = 0; index < graph.num_tasks(); ++index) {
        letters += "cCsn"[graph.task_info(index).kind];
    }
    return letters;
}

Cells::Cells(const char *name, uint32_t value, size_t count) : TypedArray(allocate(name, count)) {
    const auto cells = overwrite();
    std::fill_n(&cells(0), count, value);
}

Kernels::Kernels() : mix({"mix", ptx}, mix_on_cpu), count_up({"count_up", ptx}, count_up_on_cpu) {}

Lab::Lab(conformance::Device made) : owned_device(std::move(made)) {
    if (conformance::target() == conformance::over_double) {
        the_double().set_delay(5);
    }
}

Task Lab::spawn_mix(tutti::TypedArrayRef<uint32_t> to, tutti::TypedArrayRef<uint32_t> from,
                    const uint32_t &addend) {
    return scheduler.spawn(on(there).capturable(), inout(to), in(from),
                           [this, &addend](Context context, Word own, ConstWord other) {
                               ++calls;
                               context.stream().launch(mix, {}, own.data, 3U, other.data, addend);
                           });
}

} // namespace graph

#include "workload.hpp"

#include <algorithm>

namespace bench {

void step(Cell *to, const Cell *from, uint32_t rounds) noexcept {
    uint32_t word = to->word * 31 + from->word + 1;
    for (; rounds > 0; --rounds) {
        word = (word ^ word >> 7U) * 31;
    }
    to->word = word;
}

const char *const step_ptx = R"(
.version 7.0
.target sm_52
.address_size 64
.visible .entry step(.param .u64 to, .param .u64 from, .param .u32 rounds)
{
    .reg .pred %done;
    .reg .u32 %word, %other, %rounds;
    .reg .u64 %cell;
    ld.param.u64 %cell, [from];
    ld.u32 %other, [%cell];
    ld.param.u64 %cell, [to];
    ld.u32 %word, [%cell];
    mad.lo.u32 %word, %word, 31, %other;
    add.u32 %word, %word, 1;
    ld.param.u32 %rounds, [rounds];
ROUND:
    setp.eq.u32 %done, %rounds, 0;
    @%done bra STORE;
    shr.u32 %other, %word, 7;
    xor.b32 %word, %word, %other;
    mul.lo.u32 %word, %word, 31;
    sub.u32 %rounds, %rounds, 1;
    bra ROUND;
STORE:
    st.u32 [%cell], %word;
    ret;
})";

Workload::Workload(Settings &settings)
    : workers(settings.number("workers", 2)), layers(settings.number("layers", 1000)),
      width(settings.number("width", 1)), iterations(settings.number("iterations", 1)),
      rounds(settings.number("rounds", 0)), on_gpu(settings.text("device", "cpu") == "cuda"),
      cells(size() + 1), expected_(cells) {}

uint32_t Workload::source(uint32_t index) const {
    return index < width ? size() : index - index % width - width + (index + 1) % width;
}

Report Workload::measure(const std::function<void()> &replay, const std::function<void()> &fetch) {
    uint32_t replays = 0;
    const auto sample = [&] {
        ++replays;
        return time_ns(replay) / size() / iterations;
    };
    sample();
    const double median = median_for(50, sample);
    fetch();
    for (uint32_t pass = 0; pass < replays * iterations; ++pass) {
        for (uint32_t index = 0; index < size(); ++index) {
            step(&expected_[index], &expected_[source(index)], rounds);
        }
    }
    if (!std::equal(cells.begin(), cells.end(), expected_.begin(),
                    [](const Cell &a, const Cell &b) { return a.word == b.word; })) {
        throw std::runtime_error("the results differ from those of a serial run");
    }
    return {{"ns", median}};
}

int drive(int argc, char **argv, bool on_gpu, const std::function<Report(Workload &)> &measure) {
    const auto replay = [&](Settings &settings) {
        Workload work(settings);
        settings.refuse_unused();
        if (work.on_gpu != on_gpu) {
            throw Unsupported(on_gpu ? "it needs a GPU" : "it runs on the CPU");
        }
        return measure(work);
    };
    return run_case(argc, argv, {{"replay", replay}});
}

} // namespace bench

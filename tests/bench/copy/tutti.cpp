// Times the copy engine and the C library in turns, in one process and on the same buffers. Which pages a
// process gets changes either figure by more than the difference between them.
#include "../support/measure.hpp"

#include <tutti/tutti.hpp>

#include <algorithm>
#include <cstring>
#include <memory>

namespace {

// Called through these, the C library's functions cannot be inlined or left out.
void *(*const volatile library_copy)(void *, const void *, size_t) = std::memcpy;
void *(*const volatile library_fill)(void *, int, size_t) = std::memset;

/// A sample repeats short transfers until they add up to this, so that the clock's cost vanishes.
constexpr size_t sample_bytes = size_t{8} << 20U;
constexpr size_t least_samples = 5;

using Buffer = std::unique_ptr<unsigned char, decltype(&std::free)>;

Buffer allocate(size_t size) {
    constexpr size_t page = 4096;
    Buffer buffer(static_cast<unsigned char *>(std::aligned_alloc(page, (size / page + 1) * page)),
                  std::free);
    if (!buffer) {
        throw std::bad_alloc();
    }
    return buffer;
}

bench::Report transfer(bench::Settings &settings, bool fills) {
    const size_t size = size_t{std::max(settings.number("kib", 4), 1U)} << 10U;
    const double deadline_ns = settings.number("ms", 60) * 1e6;
    tutti::SchedulerOptions options;
    options.num_workers = settings.number("workers", 0);
    const tutti::Scheduler scheduler(options);
    const tutti::CopyEngine engine(scheduler);

    constexpr unsigned char filler = 0x5a;
    const Buffer source = allocate(size), destination = allocate(size);
    unsigned char *from = source.get(), *to = destination.get();
    for (size_t i = 0; i < size; ++i) {
        from[i] = fills ? filler : static_cast<unsigned char>((i * 0x9e3779b97f4a7c15) >> 56U | 1U);
    }
    const auto with_engine = [&] {
        (fills ? engine.fill(to, filler, size) : engine.copy(to, from, size)).wait();
    };
    const auto with_library = [&] { fills ? library_fill(to, filler, size) : library_copy(to, from, size); };

    const size_t repetitions = std::max<size_t>(sample_bytes / size, 1);
    const auto sample = [&](const auto &action) {
        // Neither side pays for the state in which the other has left the caches.
        action();
        const double start = bench::now_ns();
        for (size_t i = 0; i < repetitions; ++i) {
            action();
        }
        return (bench::now_ns() - start) / static_cast<double>(repetitions);
    };
    std::memset(to, 0, size);
    std::vector<double> ours, theirs;
    for (const double start = bench::now_ns();
         ours.size() < least_samples || bench::now_ns() - start < deadline_ns;) {
        theirs.push_back(sample(with_library));
        ours.push_back(sample(with_engine));
    }

    std::memset(to, 0, size);
    with_engine();
    if (std::memcmp(to, from, size) != 0) {
        throw std::runtime_error("the destination is wrong");
    }
    return {{"ns", bench::median(ours)}, {"libc_ns", bench::median(theirs)}};
}

} // namespace

int main(int argc, char **argv) {
    return bench::run_case(argc, argv,
                           {{"copy", [](bench::Settings &settings) { return transfer(settings, false); }},
                            {"fill", [](bench::Settings &settings) { return transfer(settings, true); }}});
}

#include "support.hpp"

#include <sys/mman.h>
#include <unistd.h>

namespace {

constexpr size_t line = 64;
constexpr uint8_t guard = 0xee;

uint8_t *past_a_line(Bytes &bytes, size_t offset) {
    return bytes.data() + 2 * line - reinterpret_cast<size_t>(bytes.data()) % line + offset;
}

uint8_t *reserve(size_t size) {
    void *memory =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        SKIP("the system does not overcommit that much address space");
    }
    return static_cast<uint8_t *>(memory);
}

bool overlap(const void *a, size_t a_size, const void *b, size_t b_size) {
    const auto first = reinterpret_cast<size_t>(a), second = reinterpret_cast<size_t>(b);
    return a_size > 0 && b_size > 0 && first < second + b_size && second < first + a_size;
}

bool writes_what_is_used(const tutti_copy_entry &writer, const tutti_copy_entry &user, bool same) {
    return (!same && overlap(writer.destination, writer.size, user.destination, user.size)) ||
           (user.kind == TUTTI_COPY_ENTRY_COPY &&
            overlap(writer.destination, writer.size, user.source, user.size));
}

bool has_race(const std::vector<tutti_copy_entry> &entries) {
    for (size_t i = 0; i < entries.size(); ++i) {
        for (size_t j = i; j < entries.size() && entries[j].kind != TUTTI_COPY_ENTRY_FENCE; ++j) {
            if (writes_what_is_used(entries[i], entries[j], i == j) ||
                writes_what_is_used(entries[j], entries[i], i == j)) {
                return true;
            }
        }
    }
    return false;
}

} // namespace

Bytes noise(size_t size, uint64_t seed) {
    Bytes bytes(size + 8);
    Random random(seed);
    for (size_t at = 0; at < size; at += 8) {
        const uint64_t word = random.next();
        std::memcpy(&bytes[at], &word, 8);
    }
    bytes.resize(size);
    return bytes;
}

void model_fill(uint8_t *destination, uint64_t pattern, size_t pattern_size, size_t size) {
    for (size_t at = 0; at < size; ++at) {
        const size_t byte = at & (pattern_size - 1);
        const bool little = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
        destination[at] = static_cast<uint8_t>(pattern >> 8 * (little ? byte : pattern_size - 1 - byte));
    }
}

tutti::CopyEngineOptions always_offload(tutti_copy_path path) {
    tutti::CopyEngineOptions options;
    options.path = path;
    options.offload_size = 1;
    return options;
}

void check_copy(const tutti::CopyEngine &engine, size_t size, size_t to_offset, size_t from_offset) {
    Bytes source = noise(size + 4 * line, size), actual(size + 4 * line, guard), expected = actual;
    uint8_t *to = past_a_line(actual, to_offset), *from = past_a_line(source, from_offset);
    std::memcpy(&expected[to - actual.data()], from, size);
    engine.copy(to, from, size).wait();
    CHECK(actual == expected);
}

void check_fill(const tutti::CopyEngine &engine, size_t size, size_t offset, uint32_t pattern_size) {
    constexpr uint64_t pattern = 0x8182838485868788;
    size -= size % pattern_size;
    Bytes actual(size + 4 * line, guard), expected = actual;
    uint8_t *to = past_a_line(actual, offset);
    model_fill(&expected[to - actual.data()], pattern, pattern_size, size);
    tutti_task task = 0;
    CHECK_OK(tutti_copy_engine_submit_fill(engine.raw(), to, pattern, pattern_size, size, nullptr, 0, &task));
    CHECK_OK(tutti_task_wait(task, TUTTI_FOREVER));
    CHECK(actual == expected);
}

// To need little memory, the source is zero pages with a few marks, and the destination is one scratch file
// mapped again and again, between single pages of its own.
void check_copy_of_4_gib_and_a_byte(const tutti::CopyEngine &engine) {
    constexpr size_t span = size_t{4096} * MiB, stride = 16 * MiB, between_marks = 16 * stride;
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    uint8_t *from = reserve(span + page), *to = reserve(span + page);
    madvise(from, span, MADV_HUGEPAGE);
    const int scratch = memfd_create("scratch", 0);
    CHECK(scratch >= 0 && ftruncate(scratch, stride) == 0);
    const auto mark = [&](size_t at) { return at % between_marks == 0 ? 1 + at / between_marks : 0; };
    for (size_t at = 0; at <= span; at += stride) {
        const int kind = MAP_SHARED | MAP_FIXED | MAP_POPULATE;
        CHECK(at == span ||
              mmap(to + at + page, stride - page, PROT_READ | PROT_WRITE, kind, scratch, 0) != MAP_FAILED);
        std::memset(to + at, guard, page);
        if (mark(at) != 0) {
            from[at] = static_cast<uint8_t>(mark(at));
        }
    }
    engine.copy(to, from, span + 1).wait();
    for (size_t at = 0; at <= span; at += stride) {
        CHECK_EQ(to[at], mark(at));
        CHECK_EQ(to[at + 1], at == span ? guard : 0);
    }
}

void check_random_batches(const tutti::CopyEngine &engine, uint64_t seed, size_t longest, int batches) {
    Random random(seed);
    Bytes actual = noise(8 * longest, seed), expected = actual;
    const auto model = [&](const void *at) {
        return &expected[static_cast<const uint8_t *>(at) - actual.data()];
    };
    tutti_task last = 0;
    int refused = 0;
    for (int accepted = 0; accepted < batches;) {
        std::vector<tutti_copy_entry> entries(random.below(12));
        for (tutti_copy_entry &entry : entries) {
            const auto kind = static_cast<tutti_copy_entry_kind>(random.below(3));
            const uint32_t unit = kind == TUTTI_COPY_ENTRY_FILL ? 1U << random.below(4) : 1;
            const size_t size = kind == TUTTI_COPY_ENTRY_FENCE ? 0 : random.below(longest) / unit * unit;
            entry = {
                kind,          unit, &actual[random.below(7 * longest)], &actual[random.below(7 * longest)],
                random.next(), size};
        }
        const tutti_task before = last;
        const tutti_status status = tutti_copy_engine_submit_batch(
            engine.raw(), entries.data(), entries.size(), &before, before != 0 ? 1 : 0, &last);
        CHECK_STATUS(status, has_race(entries) ? TUTTI_INVALID_ARGUMENT : TUTTI_OK);
        if (status != TUTTI_OK) {
            ++refused;
            continue;
        }
        for (const tutti_copy_entry &entry : entries) {
            if (entry.kind == TUTTI_COPY_ENTRY_FILL) {
                model_fill(model(entry.destination), entry.pattern, entry.pattern_size, entry.size);
            } else {
                std::memcpy(model(entry.destination), model(entry.source), entry.size);
            }
        }
        ++accepted;
        if (accepted % 4 == 0 || accepted == batches) {
            CHECK_OK(tutti_task_wait(last, TUTTI_FOREVER));
            CHECK(actual == expected);
        }
    }
    CHECK(refused > 0);
}

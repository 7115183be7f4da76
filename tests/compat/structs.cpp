// The structs that have grown since 0.1, at the size that its headers give them.
#include "support/harness.hpp"

#include <sys/mman.h>
#include <unistd.h>

static_assert(TUTTI_VERSION_MAJOR == 0 && TUTTI_VERSION_MINOR == 1, "these must be the headers of 0.1");

/// A struct after which the next byte can be neither read nor written.
template <class Struct> static Struct &at_the_end_of_memory() {
    const size_t page = sysconf(_SC_PAGESIZE);
    void *pages = mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    void *end = static_cast<char *>(pages) + page;
    CHECK_EQ(mprotect(end, page, PROT_NONE), 0);
    Struct &last = static_cast<Struct *>(end)[-1];
    last.struct_size = sizeof last;
    return last;
}

TEST(old_scheduler_options_are_read_to_their_end_only) {
    auto &options = at_the_end_of_memory<tutti_scheduler_options>();
    options.num_workers = 3;
    tutti_scheduler *scheduler = nullptr;
    CHECK_OK(tutti_scheduler_create(&options, &scheduler));
    uint32_t num_workers = 0;
    CHECK_OK(tutti_scheduler_get_num_workers(scheduler, &num_workers));
    CHECK_EQ(num_workers, 3);
    CHECK_OK(tutti_scheduler_destroy(scheduler));
}

TEST(old_device_structs_are_read_and_written_to_their_end_only) {
    auto &options = at_the_end_of_memory<tutti_device_options>();
    options.architecture = TUTTI_ARCHITECTURE_CPU;
    options.memory_bytes = 4096;
    options.copy_engines = 7;
    tutti_device *device = nullptr;
    CHECK_OK(tutti_device_create(&options, &device));
    auto &properties = at_the_end_of_memory<tutti_device_properties>();
    CHECK_OK(tutti_device_get_properties(device, &properties));
    CHECK_EQ(properties.struct_size, sizeof properties);
    CHECK_EQ(properties.memory_bytes, 4096);
    CHECK_EQ(properties.copy_engines, 7);
    CHECK_OK(tutti_device_destroy(device));
}

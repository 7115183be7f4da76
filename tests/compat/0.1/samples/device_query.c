/* Lists the devices that Tutti can use, and says why there is no GPU if there is none. */
#include <stdio.h>
#include <tutti/tutti.h>

static tutti_status describe(tutti_device *device) {
    tutti_device_properties properties = {.struct_size = sizeof properties};
    tutti_device_hardware hardware = {.struct_size = sizeof hardware};
    tutti_status status = tutti_device_get_properties(device, &properties);
    if (status == TUTTI_OK) {
        status = tutti_device_get_hardware(device, &hardware);
    }
    if (status != TUTTI_OK) {
        return status;
    }
    printf("\n%s: %s\n", properties.name, hardware.model);
    if (properties.architecture == TUTTI_ARCHITECTURE_CUDA) {
        printf("  compute capability  %u.%u\n", hardware.compute_major, hardware.compute_minor);
    }
    printf("  processors          %u\n", hardware.num_processors);
    printf("  memory              %.1f GiB\n", (double)properties.memory_bytes / (1U << 30U));
    printf("  largest grid        %u x %u x %u\n", hardware.max_grid.x, hardware.max_grid.y,
           hardware.max_grid.z);
    printf("  largest block       %u x %u x %u, up to %u threads\n", hardware.max_block.x,
           hardware.max_block.y, hardware.max_block.z, hardware.max_threads_per_block);
    printf("  shared memory       %u KiB a block\n", hardware.max_shared_bytes / 1024);
    return TUTTI_OK;
}

static tutti_status describe_all(tutti_architecture architecture) {
    uint32_t count = 0;
    tutti_status status = tutti_device_get_count(architecture, &count);
    for (uint32_t ordinal = 0; ordinal < count && status == TUTTI_OK; ++ordinal) {
        tutti_device *device = NULL;
        status = tutti_device_open(architecture, ordinal, &device);
        if (status == TUTTI_OK) {
            status = describe(device);
            tutti_device_destroy(device);
        }
    }
    return status;
}

int main(void) {
    uint32_t driver = 0;
    printf("Tutti %s\n", tutti_version());
    if (tutti_cuda_get_driver_version(&driver) == TUTTI_OK) {
        printf("The driver supports CUDA %u.%u\n", driver / 1000, driver % 1000 / 10);
    } else {
        puts(tutti_last_error());
    }
    if (describe_all(TUTTI_ARCHITECTURE_CPU) != TUTTI_OK ||
        describe_all(TUTTI_ARCHITECTURE_CUDA) != TUTTI_OK) {
        fprintf(stderr, "%s\n", tutti_last_error());
        return 1;
    }
    return 0;
}

// For cases that try qemu-user more than they try the library.
#pragma once

#include "support/harness.hpp"

inline void skip_if_emulated([[maybe_unused]] const char *reason) {
#ifdef IS_EMULATED
    SKIP(reason);
#endif
}

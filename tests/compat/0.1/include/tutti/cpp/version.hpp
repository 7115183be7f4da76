// The release number.
#pragma once

#include <tutti/tutti.h>

namespace tutti {

/// That of the library that is loaded, as "major.minor.patch". `TUTTI_VERSION_*` give that of the headers.
[[nodiscard]] inline const char *version() noexcept { return tutti_version(); }

} // namespace tutti

// Random choices that are the same on every platform.
#pragma once

#include <cstdint>
#include <iterator>

namespace stress {

/// SplitMix64.
struct Random {
    uint64_t state;

    uint32_t word() {
        uint64_t mixed = state += 0x9e3779b97f4a7c15U;
        mixed = (mixed ^ (mixed >> 30U)) * 0xbf58476d1ce4e5b9U;
        return static_cast<uint32_t>(((mixed ^ (mixed >> 27U)) * 0x94d049bb133111ebU) >> 32U);
    }

    uint32_t below(size_t limit) { return static_cast<uint32_t>(word() % limit); }
    /// Never if `times` is 0.
    bool one_in(uint32_t times) { return times != 0 && below(times) == 0; }
    Random fork() { return {state * 31 + word()}; }

    template <class Items> auto &among(Items &items) { return items[below(std::size(items))]; }
};

} // namespace stress

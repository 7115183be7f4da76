// Parla's resources: what a device has and a task asks for.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

using Resource_t = int64_t;

enum class Resource { Memory = 0, VCU = 1, Copy = 2, MAX = 3 };

/// Every resource, memory, VCUs, or copy engines.
enum class ResourceCategory { All = 0, Persistent = 1, NonPersistent = 2, Movement = 3, MAX = 4 };

inline constexpr std::array<std::string_view, 3> resource_names{"memory", "vcu", "copy"};

/// An amount of each resource. Each amount is atomic by itself.
class ResourcePool {
public:
    ResourcePool() = default;
    ResourcePool(Resource_t memory, Resource_t vcu, Resource_t copy) : amounts_{{{memory}, {vcu}, {copy}}} {}
    ResourcePool(const std::vector<Resource> &resources, const std::vector<Resource_t> &amounts) {
        for (size_t i = 0; i < resources.size() && i < amounts.size(); ++i) {
            set(resources[i], amounts[i]);
        }
    }
    ResourcePool(const std::vector<std::pair<Resource, Resource_t>> &amounts) {
        for (const auto &[resource, amount] : amounts) {
            set(resource, amount);
        }
    }
    ResourcePool(const ResourcePool &other) { increase<ResourceCategory::All>(other); }

    /// Returns the amount that was there before.
    Resource_t set(Resource resource, Resource_t amount) {
        const auto index = static_cast<size_t>(resource);
        return index < amounts_.size() ? amounts_[index].exchange(amount) : 0;
    }

    Resource_t get(Resource resource) const {
        const auto index = static_cast<size_t>(resource);
        return index < amounts_.size() ? amounts_[index].load() : 0;
    }

    /// Whether this pool has at least as much as `other` of each resource of the category.
    template <ResourceCategory category> bool check_greater(const ResourcePool &other) const {
        bool enough = true;
        for_each(category, [&](size_t i) { enough = enough && amounts_[i] >= other.amounts_[i]; });
        return enough;
    }

    /// Whether it has at most as much.
    template <ResourceCategory category> bool check_lesser(const ResourcePool &other) const {
        return other.check_greater<category>(*this);
    }

    template <ResourceCategory category> void increase(const ResourcePool &other) {
        for_each(category, [&](size_t i) { amounts_[i] += other.amounts_[i]; });
    }

    template <ResourceCategory category> void decrease(const ResourcePool &other) {
        for_each(category, [&](size_t i) { amounts_[i] -= other.amounts_[i]; });
    }

private:
    template <class Visit> static void for_each(ResourceCategory category, Visit visit) {
        for (size_t i = 0; i < resource_names.size(); ++i) {
            if (category == ResourceCategory::All || static_cast<size_t>(category) == i + 1) {
                visit(i);
            }
        }
    }

    std::array<std::atomic<Resource_t>, resource_names.size()> amounts_{};
};

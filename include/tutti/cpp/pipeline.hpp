// Pipelines of serial and parallel stages.
#pragma once

#include <tutti/cpp/task_group.hpp>

#include <deque>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>

namespace tutti {

template <class Function, bool IsSerial> struct PipelineStage {
    Function function;
};

/// A stage that takes one item at a time, in the order in which the source made them.
template <class Function> [[nodiscard]] PipelineStage<Function, true> serial_stage(Function function) {
    return {std::move(function)};
}

/// A stage that takes any number of items at once.
template <class Function> [[nodiscard]] PipelineStage<Function, false> parallel_stage(Function function) {
    return {std::move(function)};
}

namespace detail {

/// The stages from some point on, which take an `Item`. A task takes its item as far as it can. One that
/// comes to a serial stage out of turn is left there, and gets a new task when its turn has come.
template <class Item, class... All> class Stages {
    static_assert(sizeof...(All) == 0, "a stage comes from serial_stage or parallel_stage");

public:
    template <class Owner> void take(Owner &pipeline, size_t /*number*/, Item /*item*/) {
        pipeline.make_room();
    }
};

template <class Item, class Function, bool IsSerial, class... Later>
class Stages<Item, PipelineStage<Function, IsSerial>, Later...> {
    using Result = std::invoke_result_t<Function &, Item>;
    static_assert(!std::is_void_v<Result> || sizeof...(Later) == 0, "only the last stage returns nothing");
    using Next = std::conditional_t<std::is_void_v<Result>, std::nullptr_t, std::decay_t<Result>>;

public:
    explicit Stages(PipelineStage<Function, IsSerial> &stage, Later &...later)
        : function_(stage.function), later_(later...) {}

    template <class Owner> void take(Owner &pipeline, size_t number, Item item) {
        if constexpr (IsSerial) {
            const std::lock_guard lock(mutex_);
            if (const size_t ahead = number - turn_; ahead > 0) {
                while (early_.size() <= ahead) {
                    early_.emplace_back();
                }
                early_[ahead].emplace(std::move(item));
                return;
            }
        }
        Next next = call(std::move(item));
        if constexpr (IsSerial) {
            if (end_turn()) {
                pipeline.group().run(
                    [this, &pipeline, number] { take(pipeline, number + 1, first_early()); });
            }
        }
        later_.take(pipeline, number, std::move(next));
    }

private:
    Next call(Item &&item) {
        if constexpr (std::is_void_v<Result>) {
            function_(std::move(item));
            return nullptr;
        } else {
            return function_(std::move(item));
        }
    }

    /// Whether the next item has been left here.
    bool end_turn() {
        const std::lock_guard lock(mutex_);
        ++turn_;
        if (!early_.empty()) {
            early_.pop_front();
        }
        return !early_.empty() && early_.front().has_value();
    }

    Item first_early() {
        const std::lock_guard lock(mutex_);
        return std::move(*early_.front()); // NOLINT(bugprone-unchecked-optional-access): see `end_turn`.
    }

    Function &function_;
    std::mutex mutex_;
    size_t turn_ = 0;
    /// By number, from `turn_` on.
    std::deque<std::optional<Item>> early_;
    Stages<Next, Later...> later_;
};

template <class Source, class... All> class Pipeline {
public:
    Pipeline(SchedulerRef scheduler, size_t max_items, Source &source, All &...stages)
        : source_(source), room_(max_items - 1), stages_(stages...), group_(scheduler) {}

    [[nodiscard]] TaskGroupRef group() const noexcept { return group_; }

    /// The caller has room for one item.
    void call_source() {
        group_.run([this] {
            if (auto item = source_()) {
                const size_t number = count_++;
                if (take_room()) {
                    call_source();
                }
                stages_.take(*this, number, std::move(*item));
            }
        });
    }

    /// An item has passed the last stage.
    void make_room() {
        std::unique_lock lock(mutex_);
        if (std::exchange(is_source_held_, false)) {
            lock.unlock();
            call_source();
        } else {
            ++room_;
        }
    }

private:
    bool take_room() {
        const std::lock_guard lock(mutex_);
        is_source_held_ = room_ == 0;
        room_ -= is_source_held_ ? 0 : 1;
        return !is_source_held_;
    }

    Source &source_;
    size_t count_ = 0;
    std::mutex mutex_;
    size_t room_;
    bool is_source_held_ = false;
    Stages<typename std::invoke_result_t<Source &>::value_type, All...> stages_;
    TaskGroup group_;
};

} // namespace detail

/// Calls `source`, which returns a `std::optional`, until that is empty, and takes each item through the
/// stages. Each stage gets what the one before returned. At most `max_items` are under way at once, so no
/// queue grows.
///
/// The source is serial. The first exception stops it and is rethrown.
template <class Source, class... Stages>
void parallel_pipeline(SchedulerRef scheduler, size_t max_items, Source source, Stages... stages) {
    if (max_items == 0) {
        detail::refuse(TUTTI_INVALID_ARGUMENT, "max_items is 0, so no item could ever enter the pipeline");
    }
    detail::Pipeline<Source, Stages...> pipeline(scheduler, max_items, source, stages...);
    pipeline.call_source();
    pipeline.group().wait();
}

} // namespace tutti

// Command buffers.
#pragma once

#include <tutti/cpp/instruction.hpp>
#include <tutti/cpp/stream.hpp>
#include <tutti/cpp/typed_kernel.hpp>

#include <vector>

namespace tutti {

namespace detail {

/// Lends callables to one C call, and rethrows what one of them threw.
class Builders {
public:
    /// A callable that takes a `View`, and where its exception goes.
    template <class View, class Callable> struct Lent {
        Callable callable;
        std::exception_ptr *thrown;

        static tutti_status call(void *arg, typename View::Raw raw) noexcept {
            Lent &lent = *static_cast<Lent *>(arg);
            try {
                static_assert(std::is_void_v<decltype(lent.callable(View(raw)))>,
                              "a builder returns nothing, and throws to fail");
                lent.callable(View(raw));
                return TUTTI_OK;
            } catch (...) {
                *lent.thrown = std::current_exception();
                return TUTTI_CANCELLED;
            }
        }

        operator tutti_builder() noexcept { return {call, this}; }
    };

    template <class View, class Callable> Lent<View, Callable> lend(Callable &&callable) {
        return {std::forward<Callable>(callable), &thrown_};
    }

    void check(tutti_status status) const {
        if (thrown_) {
            std::rethrow_exception(thrown_);
        }
        tutti::check(status);
    }

private:
    std::exception_ptr thrown_;
};

template <class Body> int32_t call_host_function(void *arg) noexcept {
    try {
        Body &body = *static_cast<Body *>(arg);
        static_assert(std::is_void_v<decltype(body())>,
                      "a host function returns nothing, and throws to fail");
        body();
        return 0;
    } catch (...) {
        return fail_stream_with_current_exception();
    }
}

} // namespace detail

/// A copyable view of a command buffer, which records in one of its execution scopes: at first, scope 0.
///
/// A builder is a callable that takes a `CommandBufferRef`, and records in that. What it throws comes out of
/// the call that it was given to, which then records nothing.
class CommandBufferRef : public Handle<tutti_command_buffer *> {
public:
    using Handle::Handle;

    /// The same buffer, recording in another scope: `buffer.scope(1).fill(...)`.
    [[nodiscard]] CommandBufferRef scope(tutti_execution_scope id) const noexcept {
        CommandBufferRef view(raw());
        view.scope_ = id;
        return view;
    }

    /// In this view's scope.
    void barrier() const { check(tutti_command_buffer_barrier(raw(), scope_)); }
    void barrier_among(const std::vector<tutti_execution_scope> &scopes) const {
        check(tutti_command_buffer_barrier_among(raw(), scopes.data(), scopes.size()));
    }
    void barrier_from_to(tutti_execution_scope from, tutti_execution_scope to) const {
        check(tutti_command_buffer_barrier_from_to(raw(), from, to));
    }

    /// As `StreamRef::launch`.
    template <class... Arguments>
    void launch(KernelRef kernel, const Geometry &geometry, const Arguments &...arguments) const {
        const tutti_geometry shape = geometry.raw();
        const tutti_argument all[] = {detail::argument(arguments)..., {}};
        check(tutti_command_buffer_launch(raw(), scope_, kernel.raw(), &shape, all, sizeof...(arguments)));
    }

    /// Converts the arguments to the kernel's parameters.
    template <class... Parameters, class... Arguments>
    void launch(TypedKernel<Parameters...> kernel, const Geometry &geometry,
                const Arguments &...arguments) const {
        kernel.launch(*this, geometry, arguments...);
    }

    /// As `InstructionRef::run`.
    void add_instruction(InstructionRef instruction, ScopeRef arguments) const {
        check(
            tutti_command_buffer_add_instruction(raw(), scope_, instruction.raw(), arguments.raw(), nullptr));
    }
    void add_instruction(InstructionRef instruction, ScopeRef arguments, const Geometry &geometry) const {
        const tutti_geometry shape = geometry.raw();
        check(
            tutti_command_buffer_add_instruction(raw(), scope_, instruction.raw(), arguments.raw(), &shape));
    }

    void copy(Location to, Location from, size_t bytes) const {
        check(
            tutti_command_buffer_copy(raw(), scope_, to.memory, to.offset, from.memory, from.offset, bytes));
    }

    /// Sets `count` elements to a value of 1, 2 or 4 bytes.
    template <class T> void fill(Location to, T value, size_t count) const {
        check(tutti_command_buffer_fill(raw(), scope_, to.memory, to.offset, detail::pattern_of<4>(value),
                                        sizeof value, detail::bytes_of<T>(count)));
    }

    /// Has a worker call `body()` in each run. What it throws fails the stream.
    template <class Callable> void add_host_function(Callable &&callable) const {
        using Body = std::decay_t<Callable>;
        Body *body = new Body(std::forward<Callable>(callable));
        try {
            check(tutti_command_buffer_add_host_function(raw(), scope_, detail::call_host_function<Body>,
                                                         static_cast<void *>(body), detail::drop<Body>));
        } catch (...) {
            delete body;
            throw;
        }
    }

    void add_nested(CommandBufferRef nested) const {
        check(tutti_command_buffer_add_nested(raw(), scope_, nested.raw()));
    }

    /// Records the work that `function(stream)` enqueues.
    template <class Function> void capture(StreamRef stream, Function &&function) const {
        detail::Builders builders;
        auto lent = builders.lend<StreamRef>(std::forward<Function>(function));
        builders.check(
            tutti_command_buffer_capture(raw(), scope_, stream.raw(), decltype(lent)::call, &lent));
    }

    /// `predicate` is a `bool`.
    template <class Then> void if_then(Location predicate, Then &&then_branch) const {
        detail::Builders builders;
        builders.check(tutti_command_buffer_if(raw(), scope_, predicate.memory, predicate.offset,
                                               builders.lend<CommandBufferRef>(then_branch)));
    }

    template <class Then, class Else>
    void if_else(Location predicate, Then &&then_branch, Else &&else_branch) const {
        detail::Builders builders;
        builders.check(tutti_command_buffer_if_else(raw(), scope_, predicate.memory, predicate.offset,
                                                    builders.lend<CommandBufferRef>(then_branch),
                                                    builders.lend<CommandBufferRef>(else_branch)));
    }

    /// `index` is an `int32_t`. If it is out of range, the last branch runs.
    template <class... Branches> void case_of(Location index, Branches &&...branches) const {
        case_of_n(index, sizeof...(branches), [&](CommandBufferRef buffer, size_t wanted) {
            size_t number = 0;
            ((number++ == wanted ? branches(buffer) : void()), ...);
        });
    }

    /// The same for `count` branches, each of which `branch(buffer, number)` records.
    template <class Branch> void case_of_n(Location index, size_t count, Branch &&branch) const {
        detail::Builders builders;
        size_t number = 0;
        auto next =
            builders.lend<CommandBufferRef>([&](CommandBufferRef buffer) { branch(buffer, number++); });
        const std::vector<tutti_builder> all(count, next);
        builders.check(
            tutti_command_buffer_case(raw(), scope_, index.memory, index.offset, all.data(), count));
    }

    /// `counter` is an `int32_t`, which the body sees go from 1 to `iterations`.
    template <class Body> void for_loop(int32_t iterations, Location counter, Body &&body) const {
        detail::Builders builders;
        builders.check(tutti_command_buffer_for(raw(), scope_, iterations, counter.memory, counter.offset,
                                                builders.lend<CommandBufferRef>(body)));
    }

    /// `predicate` is a `bool`, which the commands of `condition` set before each test.
    template <class Condition, class Body>
    void while_loop(Location predicate, Condition &&condition, Body &&body) const {
        detail::Builders builders;
        builders.check(tutti_command_buffer_while(raw(), scope_, predicate.memory, predicate.offset,
                                                  builders.lend<CommandBufferRef>(condition),
                                                  builders.lend<CommandBufferRef>(body)));
    }

    void finalize() const { check(tutti_command_buffer_finalize(raw())); }

    /// Begins an update, which `finalize` or `cancel_update` ends.
    void update() const { check(tutti_command_buffer_update(raw())); }
    void cancel_update() const { check(tutti_command_buffer_cancel_update(raw())); }

    /// A whole update, which `builder` records. If this throws, the last version stays.
    template <class Builder> void update(Builder &&builder) const {
        update();
        try {
            builder(*this);
        } catch (...) {
            tutti_command_buffer_cancel_update(raw());
            throw;
        }
        finalize();
    }

    void submit(StreamRef stream) const { check(tutti_command_buffer_submit(raw(), stream.raw())); }

    [[nodiscard]] tutti_command_buffer_mode mode() const {
        return detail::output<tutti_command_buffer_mode>(tutti_command_buffer_get_mode, raw());
    }
    [[nodiscard]] tutti_command_buffer_state state() const {
        return detail::output<tutti_command_buffer_state>(tutti_command_buffer_get_state, raw());
    }
    [[nodiscard]] DeviceRef device() const {
        return DeviceRef(detail::output<tutti_device *>(tutti_command_buffer_get_device, raw()));
    }

private:
    tutti_execution_scope scope_ = 0;
};

/// Owns a command buffer. The destructor does not wait, and runs that have been submitted still finish.
class CommandBuffer : public Owner<CommandBufferRef, tutti_command_buffer_destroy> {
public:
    using Owner::Owner;

    explicit CommandBuffer(DeviceRef device,
                           tutti_command_buffer_mode mode = TUTTI_COMMAND_BUFFER_MODE_PRIMARY)
        : Owner(adopt, nullptr) {
        auto options = detail::sized<tutti_command_buffer_options>();
        options.mode = mode;
        check(tutti_command_buffer_create(device.raw(), &options, &raw_));
    }

    /// A primary buffer that `builder` records, finalized.
    template <class Builder, class = std::enable_if_t<std::is_invocable_v<Builder &, CommandBufferRef>>>
    CommandBuffer(DeviceRef device, Builder &&builder) : CommandBuffer(device) {
        builder(CommandBufferRef(raw()));
        finalize();
    }
};

} // namespace tutti

#include "values.hpp"

#include "kernels.hpp"

namespace stress {
namespace {

const char VALUE_KEY = 0;

struct Asking {
    Round &round;
    uint32_t creations;
};

int32_t create_value(void *arg, tutti_stream *, void **out) {
    Asking &asking = *static_cast<Asking *>(arg);
    ++asking.creations;
    ++asking.round.drops_due;
    *out = new StreamValue{asking.round};
    COUNT("streams: values created");
    return 0;
}

void drop_value(void *arg) {
    const std::unique_ptr<StreamValue> value(static_cast<StreamValue *>(arg));
    REQUIRE(!value->is_in_use);
    COUNT("streams: values dropped");
    REQUIRE(--value->round.drops_due >= 0);
}

} // namespace

StreamValue *value_of(Round &round, tutti_stream *stream, bool may_have_failed) {
    Asking asking{round, 0};
    void *first = nullptr, *second = nullptr;
    for (void **out : {&first, &second}) {
        const tutti_status status =
            tutti_stream_get_value(stream, &VALUE_KEY, create_value, drop_value, &asking, out);
        if (EXPECT(status, TUTTI_OK, TUTTI_DEVICE_ERROR) != TUTTI_OK) {
            REQUIRE(is_gpu(device_of({stream})) && (may_have_failed || round.faulted));
            return nullptr;
        }
    }
    auto *const value = static_cast<StreamValue *>(first);
    REQUIRE(first == second && asking.creations <= 1 && &value->round == &round);
    COUNT("streams: values asked for");
    return value;
}

} // namespace stress

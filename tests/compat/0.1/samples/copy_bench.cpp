// Times copies through the copy engine, from threads and between NUMA nodes of your choice.
//
//   copy_bench --size 67108864 --threads 2
//   copy_bench --batch 8 --fence 4 --thread --cpu 0 --source-node 0 --thread --cpu 1 --size 4096
#include "support/flags.hpp"

#include <tutti/tutti.hpp>

#include <algorithm>
#include <numeric>
#include <thread>

namespace {

using Clock = std::chrono::steady_clock;

/// What one thread does. -1 leaves the choice open.
struct Job {
    int32_t cpu = -1, node = -1, source_node = -1, destination_node = -1;
    size_t size = size_t{16} << 20U, repetitions = 20, batch = 0, fence = 0;

    [[nodiscard]] size_t copies() const { return std::max<size_t>(batch, 1); }
};

/// In microseconds.
struct Summary {
    double mean, median, p99;
};

struct Result {
    tutti::numa::Location thread, source, destination;
    Summary submit, completion, combined;
    double gb_per_s;
    std::string error;
};

template <class T>
void read(sample::Flags &flags, const char *name, T &value, int64_t least, int64_t most, const char *help) {
    value = static_cast<T>(flags.number(name, static_cast<int64_t>(value), least, most, help));
}

Job read_job(sample::Flags &flags, Job job) {
    read(flags, "cpu", job.cpu, -1, INT32_MAX, "pin the thread to this CPU");
    read(flags, "node", job.node, -1, INT32_MAX, "or to the CPUs of this node");
    read(flags, "source-node", job.source_node, -1, INT32_MAX, "the source's node; -1 is the thread's");
    read(flags, "destination-node", job.destination_node, -1, INT32_MAX, "likewise");
    read(flags, "size", job.size, 1, 1'000'000'000'000, "bytes a copy");
    read(flags, "repetitions", job.repetitions, 1, 10'000'000, "submissions");
    read(flags, "batch", job.batch, 0, 500'000, "copies a submission; 0 submits one, without a batch");
    read(flags, "fence", job.fence, 0, 500'000, "copies between the fences of a batch; 0 is no fence");
    flags.finish();
    if (job.cpu >= 0 && job.node >= 0) {
        flags.refuse("a thread takes --cpu or --node, not both");
    }
    return job;
}

Summary summarise(std::vector<double> times) {
    std::sort(times.begin(), times.end());
    const size_t n = times.size();
    return {std::accumulate(times.begin(), times.end(), 0.0) / static_cast<double>(n),
            (times[(n - 1) / 2] + times[n / 2]) / 2, times[(99 * n + 99) / 100 - 1]};
}

/// Calls `start` when it is ready to measure.
template <class Start> Result measure(const tutti::CopyEngine &engine, const Job &job, Start start) {
    namespace numa = tutti::numa;
    Result result{};
    result.thread = job.cpu >= 0    ? numa::pin_to_cpu(job.cpu)
                    : job.node >= 0 ? numa::pin_to_node(job.node)
                                    : numa::unpin();
    const int32_t home = result.thread.node >= 0 ? result.thread.node : numa::nodes().front();

    // Every copy of a batch has memory of its own, and its pages are present before the clock starts.
    const size_t bytes = job.size * job.copies();
    const numa::Memory source(job.source_node >= 0 ? job.source_node : home, bytes);
    const numa::Memory destination(job.destination_node >= 0 ? job.destination_node : home, bytes);
    unsigned char *from = source.data(), *to = destination.data();
    for (size_t i = 0; i < bytes; ++i) {
        from[i] = static_cast<unsigned char>((i * 0x9e3779b97f4a7c15) >> 56U | 1U);
    }
    tutti::CopyBatch batch;
    for (size_t i = 0; i < job.batch; ++i) {
        if (i > 0 && job.fence > 0 && i % job.fence == 0) {
            batch.fence();
        }
        batch.copy(to + i * job.size, from + i * job.size, job.size);
    }
    std::vector<double> submit(job.repetitions), completion(job.repetitions), combined(job.repetitions);

    start();
    for (size_t repetition = 0; repetition < job.repetitions; ++repetition) {
        // The last byte of each copy changes every time, so that no repetition can pass on an earlier one's
        // work.
        for (size_t end = job.size; end <= bytes; end += job.size) {
            from[end - 1] = static_cast<unsigned char>(repetition + 1);
        }
        const Clock::time_point before = Clock::now();
        const tutti::Task task = job.batch > 0 ? engine.submit(batch) : engine.copy(to, from, job.size);
        const Clock::time_point submitted = Clock::now();
        task.wait();
        const Clock::time_point after = Clock::now();

        using Microseconds = std::chrono::duration<double, std::micro>;
        submit[repetition] = Microseconds(submitted - before).count();
        completion[repetition] = Microseconds(after - submitted).count();
        combined[repetition] = Microseconds(after - before).count();
        for (size_t end = job.size; end <= bytes; end += job.size) {
            if (to[end - 1] != from[end - 1]) {
                throw std::runtime_error("a copy had not landed when its wait returned");
            }
        }
    }
    if (std::memcmp(to, from, bytes) != 0) {
        throw std::runtime_error("the destination differs from the source");
    }

    result.source = source.location();
    result.destination = destination.location();
    result.submit = summarise(submit);
    result.completion = summarise(completion);
    result.combined = summarise(combined);
    result.gb_per_s = static_cast<double>(bytes) / result.combined.mean / 1e3;
    return result;
}

std::vector<Result> measure_together(const tutti::CopyEngine &engine, const std::vector<Job> &jobs) {
    std::vector<Result> results(jobs.size());
    const tutti::Barrier ready;
    ready.add_count(jobs.size());
    const auto run = [&](size_t i) {
        bool arrived = false;
        try {
            results[i] = measure(engine, jobs[i], [&] {
                arrived = true;
                ready.notify();
                ready.wait();
            });
        } catch (const std::exception &error) {
            results[i].error = error.what();
        }
        if (!arrived) {
            ready.notify();
        }
    };
    std::vector<std::thread> threads;
    for (size_t i = 0; i < jobs.size(); ++i) {
        try {
            threads.emplace_back(run, i);
        } catch (const std::exception &error) {
            results[i].error = error.what();
            ready.notify();
        }
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
    return results;
}

void print_table(const tutti::CopyEngine &engine, const std::vector<Job> &jobs,
                 const std::vector<Result> &results) {
    std::printf("Path: %s. Times are mean, median and 99th percentile, in microseconds.\n",
                engine.properties().description.c_str());
    std::printf("thread cpu node from   to       bytes   reps batch fence%29s%29s%29s     GB/s\n", "submit",
                "completion", "combined");
    for (size_t i = 0; i < jobs.size(); ++i) {
        const Job &job = jobs[i];
        const Result &result = results[i];
        std::printf("%6zu %3d %4d %4d %4d %11zu %6zu %5zu %5zu", i, result.thread.cpu, result.thread.node,
                    result.source.node, result.destination.node, job.size, job.repetitions, job.batch,
                    job.fence);
        for (const Summary &times : {result.submit, result.completion, result.combined}) {
            std::printf("   %8.2f %8.2f %8.2f", times.mean, times.median, times.p99);
        }
        std::printf(" %8.2f\n", result.gb_per_s);
    }
    std::printf("All data verified.\n");
}

void print_json(const tutti::CopyEngine &engine, const std::vector<Job> &jobs,
                const std::vector<Result> &results) {
    const auto print_times = [](const char *name, const Summary &times) {
        std::printf(R"(, "%s": {"mean": %.3f, "median": %.3f, "p99": %.3f})", name, times.mean, times.median,
                    times.p99);
    };
    const tutti_copy_engine_statistics statistics = engine.statistics();
    std::printf(
        R"({"path": "%s", "hardware_bytes": %ju, "fallback_bytes": %ju, "verified": true, "threads": [)",
        engine.properties().path == TUTTI_COPY_PATH_HARDWARE ? "hardware" : "software",
        uintmax_t{statistics.hardware_bytes}, uintmax_t{statistics.fallback_bytes});
    for (size_t i = 0; i < jobs.size(); ++i) {
        const Job &job = jobs[i];
        const Result &result = results[i];
        const bool as_asked =
            (result.thread.shortfall + result.source.shortfall + result.destination.shortfall).empty();
        std::printf("%s\n  ", i > 0 ? "," : "");
        std::printf(
            R"({"cpu": %d, "node": %d, "source_node": %d, "destination_node": %d, "placed_as_asked": %s)",
            result.thread.cpu, result.thread.node, result.source.node, result.destination.node,
            as_asked ? "true" : "false");
        std::printf(R"(, "size": %zu, "repetitions": %zu, "batch": %zu, "fence": %zu)", job.size,
                    job.repetitions, job.batch, job.fence);
        print_times("submit_us", result.submit);
        print_times("completion_us", result.completion);
        print_times("combined_us", result.combined);
        std::printf(R"(, "gb_per_s": %.3f})", result.gb_per_s);
    }
    std::printf("\n]}\n");
}

/// Prints what went wrong or fell short, and returns whether every thread has figures.
bool report_trouble(const std::vector<Result> &results) {
    for (size_t i = 0; i < results.size(); ++i) {
        const Result &result = results[i];
        for (const std::string &text :
             {result.error, result.thread.shortfall, result.source.shortfall, result.destination.shortfall}) {
            if (!text.empty()) {
                std::fprintf(stderr, "copy_bench: thread %zu: %s\n", i, text.c_str());
            }
        }
    }
    return std::all_of(results.begin(), results.end(),
                       [](const Result &result) { return result.error.empty(); });
}

} // namespace

int main(int argc, char **argv) try {
    std::vector<std::vector<char *>> groups{{argv[0]}};
    for (int i = 1; i < argc; ++i) {
        if (std::strcmp(argv[i], "--thread") == 0) {
            groups.push_back({argv[0]});
        } else {
            groups.back().push_back(argv[i]);
        }
    }
    const auto flags_of = [](std::vector<char *> &words) {
        return sample::Flags(
            static_cast<int>(words.size()), words.data(),
            "Times copies through the copy engine. Each --thread adds a thread; the flags from --cpu\n"
            "on apply to the --thread that they follow, or before the first to all threads.");
    };

    sample::Flags flags = flags_of(groups.front());
    tutti::SchedulerOptions scheduler_options;
    tutti::CopyEngineOptions options;
    const std::string path =
        flags.choice("path", {"automatic", "software", "hardware"}, "what moves the bytes");
    options.path = path == "software"   ? TUTTI_COPY_PATH_SOFTWARE
                   : path == "hardware" ? TUTTI_COPY_PATH_HARDWARE
                                        : TUTTI_COPY_PATH_AUTOMATIC;
    if (flags.toggle("allow-hardware", "let the automatic path use DSA")) {
        options.flags |= TUTTI_COPY_ENGINE_ALLOW_HARDWARE;
    }
    read(flags, "offload-size", options.offload_size, 0, INT64_MAX,
         "smaller submissions run inline; 0 suits the path");
    read(flags, "workers", scheduler_options.num_workers, 0, 4096, "0 is one for each CPU");
    const bool json = flags.toggle("json", "print JSON instead of a table");
    const auto alike = static_cast<size_t>(
        flags.number("threads", 0, 0, 1024, "threads to run besides each --thread; at least 1 runs"));
    const Job common = read_job(flags, {});
    std::vector<Job> jobs(std::max<size_t>(alike, groups.size() == 1 ? 1 : 0), common);
    for (size_t i = 1; i < groups.size(); ++i) {
        sample::Flags own = flags_of(groups[i]);
        jobs.push_back(read_job(own, common));
    }

    const tutti::Scheduler scheduler(scheduler_options);
    const tutti::CopyEngine engine(scheduler, options);
    const std::vector<Result> results = measure_together(engine, jobs);
    if (!report_trouble(results)) {
        return 1;
    }
    (json ? print_json : print_table)(engine, jobs, results);
    return 0;
} catch (const std::exception &error) {
    std::fprintf(stderr, "copy_bench: %s\n", error.what());
    return 1;
}

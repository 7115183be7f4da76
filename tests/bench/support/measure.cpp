#include "measure.hpp"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <ctime>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <thread>
#include <unistd.h>

namespace bench {

Settings::Settings(const std::vector<std::string> &words) {
    for (const std::string &word : words) {
        const size_t equals = word.find('=');
        if (equals == std::string::npos) {
            throw std::invalid_argument("expected key=value, not " + word);
        }
        values_[word.substr(0, equals)] = word.substr(equals + 1);
    }
    unused_ = values_;
}

std::string Settings::text(const std::string &key, const std::string &fallback) {
    unused_.erase(key);
    const auto found = values_.find(key);
    return found == values_.end() ? fallback : found->second;
}

uint32_t Settings::number(const std::string &key, uint32_t fallback) {
    const std::string digits = text(key, std::to_string(fallback));
    const char *end = digits.data() + digits.size();
    uint32_t value = 0;
    const auto parsed = std::from_chars(digits.data(), end, value);
    if (parsed.ec != std::errc() || parsed.ptr != end) {
        throw std::invalid_argument(key + " must be a whole number below 2^32, not " + digits);
    }
    return value;
}

void Settings::refuse_unused() const {
    if (!unused_.empty()) {
        throw std::invalid_argument("this case has no setting " + unused_.begin()->first);
    }
}

int run_case(int argc, char **argv, const Cases &cases) {
    const auto chosen = argc < 2 ? cases.end() : cases.find(argv[1]);
    if (chosen == cases.end()) {
        std::cerr << "usage: " << argv[0] << " CASE [key=value...]\ncases:";
        for (const auto &entry : cases) {
            std::cerr << ' ' << entry.first;
        }
        std::cerr << '\n';
        return 2;
    }
    try {
        Settings settings({argv + 2, argv + argc});
        const Report report = chosen->second(settings);
        settings.refuse_unused();
        const char *separator = "{";
        for (const auto &[field, value] : report) {
            std::cout << separator << std::quoted(field) << ": " << value;
            separator = ", ";
        }
        std::cout << "}\n";
    } catch (const Unsupported &reason) {
        std::cout << "{\"unsupported\": " << std::quoted(reason.what()) << "}\n";
    } catch (const std::exception &error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
    return 0;
}

double now_ns() {
    const auto time = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration<double, std::nano>(time).count();
}

double time_ns(const std::function<void()> &action) {
    const double start = now_ns();
    action();
    return now_ns() - start;
}

double median(std::vector<double> samples) {
    std::sort(samples.begin(), samples.end());
    return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

double median_for(uint32_t budget_ms, const std::function<double()> &sample) {
    const double deadline = now_ns() + budget_ms * 1e6;
    std::vector<double> samples;
    do {
        samples.push_back(sample());
    } while (now_ns() < deadline);
    return median(samples);
}

void sleep_ms(uint32_t duration) { std::this_thread::sleep_for(std::chrono::milliseconds(duration)); }

double cpu_percent_during(uint32_t duration_ms) {
    const std::clock_t before = std::clock();
    const double elapsed_ns = time_ns([&] { sleep_ms(duration_ms); });
    const double used_ns = static_cast<double>(std::clock() - before) * 1e9 / CLOCKS_PER_SEC;
    return 100 * used_ns / elapsed_ns;
}

double resident_mb() {
    double mapped_pages = 0;
    double resident_pages = 0;
    if (!(std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages)) {
        throw Unsupported("/proc/self/statm cannot be read");
    }
    return resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1e6;
}

} // namespace bench

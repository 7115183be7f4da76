// What every benchmark driver shares: its command line, its report, clocks and medians.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

/// The `key=value` words of the command line. The last value of a key counts.
class Settings {
public:
    explicit Settings(const std::vector<std::string> &words);
    std::string text(const std::string &key, const std::string &fallback);
    uint32_t number(const std::string &key, uint32_t fallback);
    /// Throws if a key was given that nobody has asked for.
    void refuse_unused() const;

private:
    std::map<std::string, std::string> values_;
    std::map<std::string, std::string> unused_;
};

/// Thrown when a runtime cannot express a case. The table shows the reason.
struct Unsupported : std::runtime_error {
    using std::runtime_error::runtime_error;
};

using Report = std::map<std::string, double>;
using Cases = std::map<std::string, std::function<Report(Settings &)>>;

/// Runs `PROGRAM CASE key=value...` and prints the report as a JSON object.
/// Any other exception, such as a wrong result, goes to stderr and gives status 1.
int run_case(int argc, char **argv, const Cases &cases);

double now_ns();
double time_ns(const std::function<void()> &action);
double median(std::vector<double> samples);

/// The median of `sample`, taken at least once and again until `budget_ms` have passed.
double median_for(uint32_t budget_ms, const std::function<double()> &sample);

void sleep_ms(uint32_t duration);

/// Sleeps, and returns the share of one core that the whole process used meanwhile.
double cpu_percent_during(uint32_t duration_ms);

/// Resident memory, in millions of bytes.
double resident_mb();

} // namespace bench

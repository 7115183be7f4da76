// Command-line flags for the samples: `--name value` or `--name=value`, and `--help`.
#pragma once

#include <charconv>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

namespace sample {

/// Ask for each flag, then call `finish`. A bad command line ends the program with a message and status 2.
class Flags {
public:
    Flags(int argc, char **argv, const std::string &summary)
        : program_(argv[0]), rest_(argv + 1, argv + argc), help_(summary + "\n\n") {}

    int64_t number(const std::string &name, int64_t fallback, int64_t least, int64_t most, const char *help) {
        describe(name + " N", help, std::to_string(fallback));
        const std::optional<std::string> text = take_value(name);
        if (!text) {
            return fallback;
        }
        int64_t value = 0;
        const char *end = text->data() + text->size();
        const std::from_chars_result parsed = std::from_chars(text->data(), end, value);
        if (parsed.ec != std::errc() || parsed.ptr != end || value < least || value > most) {
            refuse("--" + name + " takes a whole number from " + std::to_string(least) + " to " +
                   std::to_string(most) + ", not '" + *text + "'");
        }
        return value;
    }

    /// The first choice is the default.
    std::string choice(const std::string &name, std::initializer_list<const char *> choices,
                       const char *help) {
        const std::string value = take_value(name).value_or(*choices.begin());
        std::string all;
        bool known = false;
        for (const char *choice : choices) {
            all.append(all.empty() ? "" : "|").append(choice);
            known = known || value == choice;
        }
        describe(name + " " + all, help, *choices.begin());
        if (!known) {
            refuse("--" + name + " takes one of " + all + ", not '" + value + "'");
        }
        return value;
    }

    /// A flag without a value.
    bool toggle(const std::string &name, const char *help) {
        describe(name, help, "");
        bool found = false;
        for (auto word = rest_.begin(); word != rest_.end();) {
            const bool matches = *word == "--" + name;
            found = found || matches;
            word = matches ? rest_.erase(word) : word + 1;
        }
        return found;
    }

    /// Answers `--help`, and refuses whatever has not been asked for.
    void finish() {
        if (toggle("help", "print this text")) {
            std::printf("usage: %s [FLAG...]\n%s", program_.c_str(), help_.c_str());
            std::exit(0);
        }
        if (!rest_.empty()) {
            refuse("unknown argument '" + rest_.front() + "'");
        }
    }

    /// For values that do not go together.
    [[noreturn]] void refuse(const std::string &why) const {
        std::fprintf(stderr, "%s: %s; see --help\n", program_.c_str(), why.c_str());
        std::exit(2);
    }

private:
    /// Removes every use of the flag, and returns the value of the last.
    std::optional<std::string> take_value(const std::string &name) {
        const std::string flag = "--" + name;
        std::optional<std::string> value;
        for (auto word = rest_.begin(); word != rest_.end();) {
            if (*word == flag) {
                if (word + 1 == rest_.end()) {
                    refuse(flag + " needs a value");
                }
                value = word[1];
                word = rest_.erase(word, word + 2);
            } else if (word->rfind(flag + "=", 0) == 0) {
                value = word->substr(flag.size() + 1);
                word = rest_.erase(word);
            } else {
                ++word;
            }
        }
        return value;
    }

    void describe(const std::string &usage, const char *help, const std::string &fallback) {
        constexpr size_t column = 18;
        help_ +=
            "  --" + usage + std::string(usage.size() + 2 < column ? column - usage.size() : 2, ' ') + help;
        help_ += fallback.empty() ? "\n" : " (default " + fallback + ")\n";
    }

    std::string program_;
    std::vector<std::string> rest_;
    std::string help_;
};

} // namespace sample

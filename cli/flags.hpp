// The kinds of argument that commands take, on top of CLI11. Each writes to a variable of the
// caller's, and refuses a bad value with a message that says what is allowed.
#pragma once

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "cli/files/formats.hpp"
#include "cli/names.hpp"
#include "cli/text.hpp"

namespace gpuann::cli {

class Flags {
 public:
  explicit Flags(CLI::App* command) : command_(command) {}

  CLI::Option* flag(const std::string& name, bool& target, const std::string& help) {
    return command_->add_flag_callback(
        name, [&target] { target = true; }, help);
  }

  // A switch of the header, left at its default unless the flag is given.
  CLI::Option* flag(const std::string& name, int32_t& target, int32_t value,
                    const std::string& help) {
    return command_->add_flag_callback(
        name, [&target, value] { target = value; }, help);
  }

  CLI::Option* string(const std::string& name, const std::string& kind, std::string& target,
                      const std::string& help) {
    return option(name, kind, help, [&target](const std::string& value) {
      if (value.empty()) fail("the value is empty");
      target = value;
    });
  }

  CLI::Option* path(const std::string& name, std::string& target, const std::string& help) {
    return string(name, name.starts_with('-') ? "FILE" : "", target, help);
  }

  // A file of vectors or ids. The flags that describe the command's first are --format, --column
  // and --header, and those of a later one start with its name.
  CLI::Option* source(const std::string& name, Source& target, const std::string& help) {
    const std::string group = "Reading files";
    CLI::Option* file = path(name, target.path, help);
    if (!sources_.empty()) target.flags = (name == "QUERIES" ? "--queries" : name) + '-';
    const auto set_format = [&target](const std::string& word) {
      target.format = format_called(word).word;
    };
    option(target.flags + "format", "FORMAT",
           text("of ", name, sources_.empty() ? ", such as csv, npy or fvecs (found out)" : ""),
           set_format)
        ->group(group)
        ->needs(file);
    string(target.flags + "column", "NAME", target.column,
           text("the column, FIRST:LAST, field or array of ", name))
        ->group(group)
        ->needs(file);
    choice(target.flags + "header", target.header, kSwitch,
           text("whether a first row of numbers names the columns of ", name))
        ->group(group)
        ->needs(file);
    if (sources_.empty()) {
      choice("--decimal", target.decimal, kDecimalMarks, "the decimal mark of tables")
          ->group(group);
    }
    sources_.push_back(&target);
    return file;
  }

  // Once the arguments are parsed, passes what was said of the first file on to the others.
  void settle_sources() const {
    for (Source* source : sources_) {
      const Source& first = *sources_[0];
      source->decimal = first.decimal;
      if (source->header == 0 && source->path == first.path) source->header = first.header;
      if (!holds_ids(source->role)) source->usual_format = first.format;
    }
    if (std::ranges::count(sources_, "-", &Source::path) > 1) {
      throw UsageError("only one file can be standard input");
    }
  }

  template <class Integer>
  CLI::Option* number(const std::string& name, const std::string& help, Integer least, Integer most,
                      const std::function<void(Integer)>& use) {
    return option(name, "N", help,
                  [=](const std::string& value) { use(parse_number(value, least, most)); });
  }

  template <class Integer>
  CLI::Option* number(const std::string& name, Integer& target, const std::string& help,
                      std::type_identity_t<Integer> least = 1,
                      std::type_identity_t<Integer> most = std::numeric_limits<Integer>::max()) {
    return number<Integer>(name, help, least, most, [&target](Integer value) { target = value; });
  }

  // A number above 0 and at most 1.
  CLI::Option* share(const std::string& name, double& target, const std::string& help) {
    return option(name, "R", help, [&target](const std::string& value) {
      const char* last = value.data() + value.size();
      const auto [end, error] = std::from_chars(value.data(), last, target);
      const bool in_range = target > 0 && target <= 1;
      if (error != std::errc() || end != last || !in_range) {
        fail('\'', value, "' is not a number above 0 and at most 1");
      }
    });
  }

  // Positive numbers, joined by commas.
  CLI::Option* numbers(const std::string& name, std::vector<int32_t>& target,
                       const std::string& help) {
    return option(name, "N,N,...", help, [&target](const std::string& value) {
      target.clear();
      std::istringstream items(value + ',');
      for (std::string item; std::getline(items, item, ',');) {
        target.push_back(parse_number(item, 1, std::numeric_limits<int32_t>::max()));
      }
    });
  }

  CLI::Option* choice(const std::string& name, int32_t& target, std::span<const Name> names,
                      const std::string& help) {
    std::string words;
    for (const Name& each : names) words += text(words.empty() ? "" : "|", each.word);
    return option(name, words, help, [&target, names, words](const std::string& value) {
      const auto chosen = std::ranges::find(names, value, &Name::word);
      if (chosen == names.end()) fail('\'', value, "' is not one of ", words);
      target = chosen->value;
    });
  }

 private:
  CLI::Option* option(const std::string& name, const std::string& kind, const std::string& help,
                      const std::function<void(const std::string&)>& use) {
    const auto use_or_refuse = [name, use](const CLI::results_t& values) {
      try {
        use(values.back());
      } catch (const std::runtime_error& error) {
        throw CLI::ValidationError(name, error.what());
      }
      return true;
    };
    return command_->add_option(name, use_or_refuse, help)->type_name(kind);
  }

  // CLI11's own conversion would read 010 as octal.
  template <class Integer>
  static Integer parse_number(const std::string& digits, Integer least, Integer most) {
    Integer value{};
    const char* last = digits.data() + digits.size();
    const auto [end, error] = std::from_chars(digits.data(), last, value);
    if (error != std::errc() || end != last || value < least || value > most) {
      fail('\'', digits, "' is not a whole number from ", least, " to ", most);
    }
    return value;
  }

  CLI::App* command_;
  std::vector<Source*> sources_;
};

}  // namespace gpuann::cli

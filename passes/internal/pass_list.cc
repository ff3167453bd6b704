#include "fxir/passes/internal/pass_list.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <variant>

#include "absl/strings/numbers.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

using Kind = PassOption::Kind;
using Texts = std::vector<std::string>;

constexpr std::string_view kSpaces = " \t\r\n";
constexpr std::string_view kSeparators = ", \t\r\n";

[[noreturn]] void Refuse(const std::string& message) {
  throw Error(ErrorCode::kInvalidArgument, message);
}

void Skip(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

std::string TakeUntil(std::string_view& text, std::string_view ends) {
  const std::string_view taken = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(taken.size());
  return std::string(taken);
}

std::string TakeValue(std::string_view& text, const std::string& pass) {
  for (const std::string_view quote : {"\"", "'"}) {
    if (!Consume(text, quote)) continue;
    std::string value = TakeUntil(text, quote);
    if (!Consume(text, quote)) Refuse(Cat("the options of '", pass, "' lack a closing ", quote));
    return value;
  }
  return TakeUntil(text, Cat(kSpaces, "}"));
}

// Reads what follows the opening brace, up to and with the closing one.
void TakeOptions(std::string_view& text, PassRequest& request) {
  for (Skip(text, kSpaces); !Consume(text, "}"); Skip(text, kSpaces)) {
    if (text.empty()) {
      Refuse(Cat("the options of '", request.name,
                 "' lack a closing }; in a shell, put the list of passes in quotes"));
    }
    PassRequest::Option& option = request.options.emplace_back();
    option.name = TakeUntil(text, Cat(kSpaces, "=}"));
    if (Consume(text, "=")) option.value = TakeValue(text, request.name);
  }
}

PassOptions::Value ReadValue(Kind kind, const PassRequest::Option& given) {
  if (!given.value && kind != Kind::kFlag) Refuse(Cat("'", given.name, "' needs a value"));
  std::string text = given.value.value_or("true");
  const auto read = [&]<typename T>(bool (*parse)(absl::string_view, T*), std::string_view what) {
    T value{};
    if (!parse(text, &value)) Refuse(Cat("'", given.name, "' takes ", what, ", not '", text, "'"));
    return value;
  };
  if (kind == Kind::kFlag) return read(absl::SimpleAtob, "true or false");
  if (kind == Kind::kInteger) return read(absl::SimpleAtoi<int64_t>, "an integer");
  if (kind == Kind::kFloat) return read(absl::SimpleAtod, "a number");
  if (kind == Kind::kList) return Texts{text};
  return text;
}

void Add(PassOptions& options, const std::string& name, const PassOptions::Value& value) {
  const auto [entry, is_new] = options.values.try_emplace(name, value);
  if (is_new) return;
  Texts* const list = std::get_if<Texts>(&entry->second);
  const Texts* const more = std::get_if<Texts>(&value);
  if (list == nullptr || more == nullptr) Refuse(Cat("'", name, "' is given twice"));
  list->insert(list->end(), more->begin(), more->end());
}

PassOptions ReadOptions(const Pass& pass, const PassRequest& request) {
  PassOptions options;
  for (const PassRequest::Option& given : request.options) {
    const auto option = std::ranges::find(pass.options, given.name, &PassOption::name);
    if (option == pass.options.end()) Refuse(Cat("there is no option '", given.name, "'"));
    Add(options, given.name, ReadValue(option->kind, given));
  }
  return options;
}

}  // namespace

std::vector<PassRequest> ReadPassList(std::string_view text) {
  std::vector<PassRequest> requests;
  for (Skip(text, kSeparators); !text.empty(); Skip(text, kSeparators)) {
    PassRequest& request = requests.emplace_back();
    request.name = TakeUntil(text, Cat(kSeparators, "{}"));
    if (request.name.empty()) {
      Refuse(Cat("expected the name of a pass before '", text, "'; write name{option=value ...}"));
    }
    Skip(text, kSpaces);
    if (Consume(text, "{")) TakeOptions(text, request);
  }
  return requests;
}

Pass Configure(Pass pass, const PassRequest& request) {
  try {
    const PassOptions given = ReadOptions(pass, request);
    if (!pass.configure) return pass;
    pass.run = pass.configure(given);
    pass.configure = [given, configure = std::move(pass.configure)](const PassOptions& more) {
      PassOptions all = given;
      for (const auto& [name, value] : more.values) Add(all, name, value);
      return configure(all);
    };
    return pass;
  } catch (const Error& error) {
    std::string usage;
    for (const PassOption& option : pass.options) Append(usage, " ", option.usage());
    throw Error(error.code(),
                Cat("bad options for the pass '", pass.name, "': ", error.what(), "; it takes ",
                    usage.empty() ? "none" : Cat("{", usage.substr(1), "}")));
  }
}

}  // namespace fxir::internal

// What the reader refuses, and where it points.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <string_view>

#include "fxir/ir/error.h"
#include "fxir/serialization/parse.h"

namespace fxir {
namespace {

using ::testing::HasSubstr;

Error Refusal(std::string_view text, const ParseOptions& options = {}) {
  try {
    Parse(text, "g", options);
  } catch (const Error& error) {
    return error;
  }
  return {ErrorCode::kNotFound, "was accepted"};
}

// The message for `lines`, which start at line 3.
std::string After(const std::string& lines) {
  return Refusal("graph():\n%relu_1 = placeholder[target=x]\n" + lines).what();
}

// The message for a call's arguments, which start at column 36.
std::string InCall(const std::string& args) {
  return After("%f = call_method[target=f](args = (" + args + "))");
}

TEST(ParseErrors, SuggestANodeOrAWord) {
  EXPECT_EQ(InCall("%relu_2,"), "g:3:36: '%relu_2' is not defined; did you mean '%relu_1'?");
  EXPECT_EQ(After("return relu_2"), "g:3:8: 'relu_2' is not defined; did you mean 'relu_1'?");
  EXPECT_EQ(After("%f = call_metod[target=f]"),
            "g:3:6: 'call_metod' is not known here; did you mean 'call_method'?");
  EXPECT_EQ(After("return 1 {trase='a'}"),
            "g:3:11: 'trase' is not an option here; did you mean 'trace'?");
  EXPECT_EQ(After("@a = buffer int8[]\n@b = buffer @aa"),
            "g:4:13: '@aa' is not defined; did you mean '@a'?");
}

TEST(ParseErrors, CountLinesFromTheGivenOneAndColumnsInCharacters) {
  EXPECT_THAT(Refusal("graph():\r\nreturn ('é', y)", {.first_line = 10}).what(),
              HasSubstr("g:11:14: 'y'"));
}

TEST(ParseErrors, CatchSlipsThatWouldReadAsStrings) {
  EXPECT_EQ(InCall("%relu_1 2,"), "g:3:44: expected ',' after the node, but found '2'");
  EXPECT_EQ(InCall("'abc, 1"), "g:3:36: this string is not closed, or no comma follows it");
  EXPECT_EQ(InCall("1,, 2"), "g:3:38: an argument is missing here");
  EXPECT_EQ(InCall("(1), 2"), "g:3:36: a tuple of one item needs a comma after it");
  EXPECT_THAT(InCall("[1, 2"), HasSubstr("g:3:"));
  EXPECT_THAT(InCall("{a},"), HasSubstr("g:3:37: expected 'key: value'"));
}

TEST(ParseErrors, DoNotSkipALineOfTheGraph) {
  EXPECT_THAT(After("retrun relu_1"), HasSubstr("g:3:1: expected a node or 'return'"));
  EXPECT_THAT(After("y = get_attr[target=w]\nreturn 1"),
              HasSubstr("g:3:1: expected a node such as"));
  EXPECT_THAT(After("%f : [num_users=1] = call_method[target=f](args = (%relu_1,), kwar"),
              HasSubstr("g:3:43: this '(' is never closed"));
  EXPECT_THAT(After("%f : [num_us"), HasSubstr("g:3:13: expected '= opcode"));
}

TEST(ParseErrors, RefuseWhatIsDefinedTwiceOrTooLate) {
  EXPECT_EQ(After("%relu_1 = get_attr[target=w]"), "g:3:2: '%relu_1' is defined twice");
  EXPECT_EQ(After("@a = buffer None\n@a = setting 1"), "g:4:1: '@a' is defined twice");
  EXPECT_EQ(InCall("%f,"), "g:3:36: '%f' is used before it is defined");
}

TEST(ParseErrors, RefuseCycles) {
  EXPECT_THAT(After("@a = module {eval}\n@a.b = module @a"), HasSubstr("g:4:1: cannot add 'a.b'"));
  EXPECT_THAT(After("@a = buffer int8[] {storage=@a}"), HasSubstr("a storage of its own"));
  EXPECT_THAT(After("return 1 {meta={a: !0}}\n!0 = [!0]"), HasSubstr("g:4:7: '!0' must name"));
}

TEST(ParseErrors, SayWhatElseWasPasted) {
  EXPECT_THAT(Refusal("opcode  name\nplaceholder  x").what(), HasSubstr("FX's table"));
  EXPECT_THAT(
      Refusal("graph(%x : Tensor):\n  %1 : int = prim::Constant[value=1]()\n  return (%1)").what(),
      HasSubstr("TorchScript"));
  EXPECT_THAT(Refusal("").what(), HasSubstr("g:1:1: found no graph"));
}

TEST(ParseErrors, RefuseDeepNestingWithoutOverflowingTheStack) {
  for (const size_t depth : {size_t{40}, size_t{5000}}) {
    const std::string lists = std::string(depth, '[') + std::string(depth, ']');
    EXPECT_EQ(Refusal("graph():\nreturn " + lists).code(), ErrorCode::kLimitExceeded);
    EXPECT_EQ(Refusal("%x : " + lists + " = placeholder[target=x]").code(),
              ErrorCode::kLimitExceeded);
  }
  EXPECT_EQ(Refusal("graph():\nreturn SymInt(" + std::string(5000, '-') + "n)").code(),
            ErrorCode::kLimitExceeded);
}

}  // namespace
}  // namespace fxir

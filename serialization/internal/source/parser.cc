// Recursive descent, with precedence climbing for the operators.

#include "fxir/serialization/internal/source/parser.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/source/tokenizer.h"
#include "fxir/serialization/internal/text/literals.h"
#include "fxir/serialization/internal/text/scanner.h"

namespace fxir::internal::text {
namespace {

using Kind = Syntax::Kind;
using StatementKind = SimpleStatement::Kind;

constexpr int kUnaryPrecedence = 10;

// Python's, from 1 up. 0 for a token that is no binary operator.
int PrecedenceOf(const Token& token) {
  constexpr std::pair<std::string_view, int> kOperators[] = {
      {"or", 1}, {"and", 2}, {"==", 3}, {"!=", 3}, {"<", 3},  {"<=", 3}, {">", 3},
      {">=", 3}, {"|", 4},   {"^", 5},  {"&", 6},  {"<<", 7}, {">>", 7}, {"+", 8},
      {"-", 8},  {"*", 9},   {"/", 9},  {"//", 9}, {"%", 9},  {"@", 9},  {"**", 11}};
  if (token.text == "," || token.text == ")") return 0;  // The usual ones.
  for (const auto& [sign, precedence] : kOperators) {
    if (token.text == sign) return precedence;
  }
  return 0;
}

[[noreturn]] void FailAsTooDeep(std::string_view at) {
  Fail(at, Cat("this nests deeper than the limit of ", kMaxSyntaxDepth), ErrorCode::kLimitExceeded);
}

class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(Tokenize(text)) {}

  Syntax WholeExpression() {
    Syntax syntax = Expression();
    ExpectLast();
    return syntax;
  }

  std::vector<SimpleStatement> Statements() {
    std::vector<SimpleStatement> statements;
    do {
      statements.push_back(Statement());
    } while (Accept(";") && !AtEnd());
    ExpectLast();
    return statements;
  }

  FunctionHeader Header() {
    FunctionHeader header;
    Require("def");
    Name();
    const std::string_view opener = Peek().text;
    Require("(");
    while (!AcceptCloser(opener, ")")) {
      // The dots stand for parameters that were cut out. Those that are used become inputs anyway.
      if (!Accept("...")) header.parameters.push_back(Parameter());
      if (Peek().text != ")" && !AtEnd()) Require(",");
    }
    if (Accept("->")) header.result_annotation = Annotation();
    Require(":");
    ExpectLast();
    return header;
  }

 private:
  // ---- Tokens.

  const Token& Peek(size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  bool AtEnd() const { return Peek().kind == Token::Kind::kEnd; }
  std::string_view Take() { return tokens_[next_++].text; }

  bool Accept(std::string_view text) {
    const bool is_next = Peek().text == text;
    next_ += is_next ? 1 : 0;
    return is_next;
  }

  bool AcceptCloser(std::string_view opener, std::string_view closer) {
    if (AtEnd()) Fail(opener, Cat("this '", opener, "' is never closed"));
    return Accept(closer);
  }

  void Require(std::string_view text) {
    if (!Accept(text)) FailExpecting(Quote(text), Peek().text);
  }

  void ExpectLast() const {
    if (!AtEnd()) FailExpecting("the end of the statement", Peek().text);
  }

  std::string_view Name() {
    if (Peek().kind != Token::Kind::kName) FailExpecting("a name", Peek().text);
    return Take();
  }

  // From `first` to the last token that was taken.
  std::string_view Since(std::string_view first) const {
    return Spanning(first, tokens_[next_ - 1].text);
  }

  // ---- Statements.

  SimpleStatement Statement() {
    const std::string_view first = Peek().text;
    SimpleStatement statement{.kind = StatementKind::kReturn, .text = first};
    if (Accept("return")) {
      statement.value = Results();
    } else {
      Assignment(statement);
    }
    statement.text = Since(first);
    return statement;
  }

  void Assignment(SimpleStatement& statement) {
    bool is_unpacking = false;
    do {
      Assignee& target = statement.targets.emplace_back(Assignee{Expression()});
      if (Accept(":")) target.annotation = Annotation();
      is_unpacking |= Peek().text == ",";
    } while (Accept(",") && Peek().text != "=");

    const Token& sign = Peek();
    if (Accept("=")) {
      statement.kind = is_unpacking ? StatementKind::kUnpack : StatementKind::kAssign;
      statement.value = Expression();
      while (!is_unpacking && Accept("=")) {
        statement.targets.push_back({std::exchange(statement.value, Expression())});
      }
    } else if (is_unpacking) {
      FailExpecting("'='", sign.text);
    } else if (sign.kind == Token::Kind::kSign && sign.text.ends_with('=')) {
      statement.kind = StatementKind::kUpdate;
      statement.sign = Take();
      statement.value = Expression();
    } else if (!statement.targets[0].annotation.empty()) {
      statement.kind = StatementKind::kDeclare;
    } else {
      statement.kind = StatementKind::kExpression;
      statement.value = std::move(statement.targets[0].syntax);
      statement.targets.clear();
    }
  }

  // A tuple needs no brackets here.
  Syntax Results() {
    const std::string_view first = Peek().text;
    std::vector<Syntax> items;
    items.push_back(Expression());
    if (Peek().text != ",") return std::move(items[0]);
    while (Accept(",") && !AtEnd()) items.push_back(Expression());
    return Make(Kind::kTuple, first, std::move(items));
  }

  FunctionHeader::Parameter Parameter() {
    const bool has_stars = Peek().text == "*" || Peek().text == "**";
    FunctionHeader::Parameter parameter{.stars = has_stars ? Take() : "", .name = Name()};
    if (Accept(":")) parameter.annotation = Annotation();
    if (Accept("=")) parameter.default_value = Expression();
    return parameter;
  }

  std::string_view Annotation() {
    const std::string_view first = Peek().text;
    const size_t start = next_;
    for (size_t depth = 0; !AtEnd(); ++next_) {
      const std::string_view text = Peek().text;
      const bool closes = text == ")" || text == "]";
      if (depth == 0 && (closes || text == "=" || text == "," || text == ";" || text == ":")) break;
      if (closes) --depth;
      if (text == "(" || text == "[") ++depth;
    }
    if (next_ == start) FailExpecting("an annotation", first);
    return Since(first);
  }

  // ---- Expressions.

  Syntax Make(Kind kind, std::string_view first, std::vector<Syntax> parts,
              std::string_view word = {}) const {
    Syntax syntax{.kind = kind, .text = Since(first), .word = word, .parts = std::move(parts)};
    for (const Syntax& part : syntax.parts) syntax.depth = std::max(syntax.depth, part.depth + 1);
    if (syntax.depth > kMaxSyntaxDepth) FailAsTooDeep(first);
    return syntax;
  }

  // A braced list would copy the trees.
  static std::vector<Syntax> PartsOf(Syntax first, std::optional<Syntax> second = std::nullopt) {
    std::vector<Syntax> parts;
    parts.push_back(std::move(first));
    if (second) parts.push_back(*std::move(second));
    return parts;
  }

  Syntax Expression(int least_precedence = 1) {
    const std::string_view first = Peek().text;
    if (++depth_ > kMaxSyntaxDepth) FailAsTooDeep(first);
    Syntax left = Operand();
    for (int precedence = PrecedenceOf(Peek()); precedence >= least_precedence;
         precedence = PrecedenceOf(Peek())) {
      const std::string_view sign = Take();
      Syntax right = Expression(sign == "**" ? kUnaryPrecedence : precedence + 1);
      left = Make(Kind::kBinary, first, PartsOf(std::move(left), std::move(right)), sign);
    }
    --depth_;
    return left;
  }

  Syntax Operand() {
    const std::string_view first = Peek().text;
    if (Accept("-") || Accept("+") || Accept("~")) {
      return Make(Kind::kUnary, first, PartsOf(Expression(kUnaryPrecedence)), first);
    }
    Syntax syntax = Atom();
    while (true) {
      const std::string_view opener = Peek().text;
      if (Accept(".")) {
        const std::string_view name = Name();
        syntax = Make(Kind::kAttribute, first, PartsOf(std::move(syntax)), name);
      } else if (Accept("(")) {
        syntax = Call(first, opener, std::move(syntax));
      } else if (Accept("[")) {
        Syntax index = Group(opener, "]", &Parser::AddSubscript);
        syntax = Make(Kind::kIndex, first, PartsOf(std::move(syntax), std::move(index)));
      } else {
        return syntax;
      }
    }
  }

  // An object's `repr` may look like a call of its class and yet not be Python, as in
  // `DeviceMesh((dp=2), 'cuda')`. It is then a description.
  Syntax Call(std::string_view first, std::string_view opener, Syntax callee) {
    const bool is_class = callee.kind == Kind::kName && absl::ascii_isupper(callee.word[0]);
    const size_t start = next_;
    const size_t depth = depth_;
    std::vector<Syntax> parts = PartsOf(std::move(callee));
    try {
      Items(opener, ")", &Parser::AddArgument, parts);
      return Make(Kind::kCall, first, std::move(parts));
    } catch (const SyntaxError& error) {
      if (!is_class || error.code() == ErrorCode::kLimitExceeded) throw;
      next_ = start;
      for (size_t open = 1; open > 0; ++next_) {
        if (AtEnd()) throw;
        if (Peek().text == "(") ++open;
        if (Peek().text == ")") --open;
      }
      depth_ = depth;
      return {Kind::kDescription, Since(first)};
    }
  }

  Syntax Atom() {
    const Token& token = Peek();
    const std::string_view text = token.text;
    if (Accept("(")) return Group(text, ")", &Parser::AddItem);
    if (Accept("[") || Accept("{")) {
      const bool is_list = text == "[";
      std::vector<Syntax> parts;
      Items(text, is_list ? "]" : "}", is_list ? &Parser::AddItem : &Parser::AddEntry, parts);
      return Make(is_list ? Kind::kList : Kind::kDict, text, std::move(parts));
    }
    if (std::optional<Arg> value = LiteralOf(token)) {
      return {.kind = Kind::kLiteral, .text = Take(), .value = *std::move(value)};
    }
    if (token.kind == Token::Kind::kDescription) return {Kind::kDescription, Take()};
    if (token.kind != Token::Kind::kName) FailExpecting("an expression", text);
    return {Kind::kName, Take(), text};
  }

  static std::optional<Arg> LiteralOf(const Token& token) {
    const std::string_view text = token.text;
    if (token.kind == Token::Kind::kNumber) {
      std::optional<Arg> number = ParseNumber(text);
      if (!number) FailExpecting("a decimal number", text);
      return number;
    }
    if (token.kind == Token::Kind::kString) {
      const bool is_bytes = text[0] == 'b';
      const std::optional<std::string> contents = Unquote(text.substr(is_bytes ? 1 : 0), is_bytes);
      if (!contents) Fail(text, "this string has a broken \\x, \\u or \\U escape");
      return is_bytes ? Arg::Bytes(*contents) : Arg(*contents);
    }
    if (text == "None") return Arg();
    if (text == "True" || text == "False") return Arg(text == "True");
    if (text == "...") return Arg::Ellipsis();
    return std::nullopt;
  }

  // ---- What stands between brackets.

  using AddOne = void (Parser::*)(std::vector<Syntax>&);

  // Takes the closing bracket too. Returns whether there was a comma.
  bool Items(std::string_view opener, std::string_view closer, AddOne add,
             std::vector<Syntax>& parts) {
    bool has_comma = false;
    while (!AcceptCloser(opener, closer)) {
      (this->*add)(parts);
      if (Accept(",")) {
        has_comma = true;
      } else if (Peek().text != closer && !AtEnd()) {
        FailExpecting(Cat("',' or '", closer, "'"), Peek().text);
      }
    }
    return has_comma;
  }

  // A tuple, or one item in brackets.
  Syntax Group(std::string_view opener, std::string_view closer, AddOne add) {
    std::vector<Syntax> items;
    if (!Items(opener, closer, add, items) && items.size() == 1) return std::move(items[0]);
    return Make(Kind::kTuple, opener, std::move(items));
  }

  void AddItem(std::vector<Syntax>& parts) { parts.push_back(Expression()); }

  void AddEntry(std::vector<Syntax>& parts) {
    AddItem(parts);
    Require(":");
    AddItem(parts);
  }

  void AddArgument(std::vector<Syntax>& parts) {
    const std::string_view first = Peek().text;
    const bool is_keyword = Peek().kind == Token::Kind::kName && Peek(1).text == "=";
    if (!is_keyword && first != "**") return AddItem(parts);
    next_ += is_keyword ? 2 : 1;
    parts.push_back(Make(Kind::kKeyword, first, PartsOf(Expression()), first));
  }

  void AddSubscript(std::vector<Syntax>& parts) {
    const std::string_view first = Peek().text;
    const auto bound = [this] {
      const std::string_view next = Peek().text;
      const bool is_left_out = next == ":" || next == "," || next == "]";
      return is_left_out ? Syntax{Kind::kLiteral, next.substr(0, 0)} : Expression();
    };
    std::vector<Syntax> bounds = PartsOf(first == ":" ? bound() : Expression());
    if (Peek().text != ":") return parts.push_back(std::move(bounds[0]));
    while (bounds.size() < 3) {
      bounds.push_back(Accept(":") ? bound() : Syntax{Kind::kLiteral, first.substr(0, 0)});
    }
    parts.push_back(Make(Kind::kSlice, first, std::move(bounds)));
  }

  const std::vector<Token> tokens_;
  size_t next_ = 0;
  size_t depth_ = 0;
};

}  // namespace

const Syntax* Syntax::FindKeyword(std::string_view key) const {
  for (const Syntax& part : parts) {
    if (part.kind == Kind::kKeyword && part.word == key) return part.parts.data();
  }
  return nullptr;
}

Syntax ParseExpression(std::string_view text) { return Parser(text).WholeExpression(); }

std::vector<SimpleStatement> ParseStatements(std::string_view text) {
  return Parser(text).Statements();
}

FunctionHeader ParseFunctionHeader(std::string_view text) { return Parser(text).Header(); }

}  // namespace fxir::internal::text

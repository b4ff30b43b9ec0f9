// Writes, parses, validates and sums generated orders with RapidJSON: rapidjson ROUNDS
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <rapidjson/document.h>
#include <rapidjson/error/en.h>
#include <rapidjson/pointer.h>
#include <rapidjson/prettywriter.h>
#include <rapidjson/schema.h>
#include <rapidjson/stringbuffer.h>

namespace json = rapidjson;

namespace {

const char SCHEMA[] = R"({
  "type": "array",
  "items": {
    "type": "object",
    "required": ["id", "customer", "price"],
    "properties": {
      "id": {"type": "integer", "minimum": 0},
      "customer": {"type": "string", "pattern": "^[a-z]+-[0-9]+"},
      "price": {"type": "number", "maximum": 100000},
      "parts": {"$ref": "#"}
    }
  }
})";

unsigned draw(unsigned limit) {
  static unsigned long long seed = 1;
  seed = seed * 16807 % 2147483647;
  return seed % limit;
}

void writeOrders(json::Writer<json::StringBuffer> &writer, int count, int depth) {
  static const char *const NAMES[] = {"north", "south", "east", "west"};
  writer.StartArray();
  for (int i = 0; i < count; i++) {
    writer.StartObject();
    writer.Key("id"), writer.Uint(draw(1000000));
    std::string customer = NAMES[draw(4)];
    writer.Key("customer"), writer.String((customer + "-" + std::to_string(draw(9))).c_str());
    writer.Key("price"), writer.Double(draw(100000) / 7.0);
    writer.Key("note"), draw(2) ? writer.String("caf\xc3\xa9\t\"rush\"") : writer.Null();
    if (depth > 0 && draw(3) == 0)
      writer.Key("parts"), writeOrders(writer, 2, depth - 1);
    writer.EndObject();
  }
  writer.EndArray();
}

json::Document parse(const std::string &text) {
  json::Document document;
  document.Parse<json::kParseValidateEncodingFlag | json::kParseFullPrecisionFlag>(text.c_str());
  if (document.HasParseError())
    throw std::runtime_error(json::GetParseError_En(document.GetParseError()));
  return document;
}

struct Report {
  virtual ~Report() = default;
  virtual void add(const json::Value &order) = 0;
  virtual double result() = 0;
};

struct BestCustomer : Report {
  std::map<std::string, double> totals;
  void add(const json::Value &order) override {
    totals[order["customer"].GetString()] += order["price"].GetDouble();
  }
  double result() override {
    auto byTotal = [](const auto &a, const auto &b) { return a.second < b.second; };
    return std::max_element(totals.begin(), totals.end(), byTotal)->second;
  }
};

struct MedianPrice : Report {
  std::vector<double> prices;
  void add(const json::Value &order) override { prices.push_back(order["price"].GetDouble()); }
  double result() override {
    std::sort(prices.begin(), prices.end());
    return prices[prices.size() / 2];
  }
};

void visit(const json::Value &orders, Report &report) {
  for (const json::Value &order : orders.GetArray()) {
    report.add(order);
    if (order.HasMember("parts"))
      visit(order["parts"], report);
  }
}

double process(const json::SchemaDocument &schema, bool truncate) {
  json::StringBuffer compact, pretty;
  json::Writer<json::StringBuffer> writer(compact);
  writeOrders(writer, 12, 3);
  std::string text = compact.GetString();
  json::Document orders = parse(truncate ? text.substr(0, text.size() / 2) : text);

  json::SchemaValidator validator(schema);
  double total = orders.Accept(validator);
  json::Pointer("/0/audit/seen").Set(orders, true);
  json::PrettyWriter<json::StringBuffer> prettyWriter(pretty);
  orders.Accept(prettyWriter);
  total += parse(pretty.GetString()) == orders;

  std::unique_ptr<Report> reports[] = {std::make_unique<BestCustomer>(),
                                       std::make_unique<MedianPrice>()};
  for (auto &report : reports) {
    visit(orders, *report);
    total += report->result();
  }
  return total;
}

} // namespace

int main(int argc, char **argv) {
  json::SchemaDocument schema(parse(SCHEMA));
  double checksum = 0;
  for (int round = 0, rounds = argc > 1 ? atoi(argv[1]) : 1; round < rounds; round++) {
    try {
      checksum += process(schema, round % 8 == 1);
    } catch (const std::runtime_error &) {
      checksum += 1;
    }
  }
  printf("%.2f\n", checksum);
}

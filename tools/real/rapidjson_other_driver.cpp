// Another job for the same parser and writer: round-trips a table of measurements, ROUNDS times.
#include <cstdio>
#include <cstdlib>

#include <rapidjson/document.h>
#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

namespace json = rapidjson;

int main(int argc, char **argv) {
  double checksum = 0;
  for (int round = 0, rounds = argc > 1 ? atoi(argv[1]) : 1; round < rounds; round++) {
    json::StringBuffer text;
    json::Writer<json::StringBuffer> writer(text);
    writer.StartArray();
    for (int i = 0; i < 120; i++) {
      writer.StartObject();
      writer.Key("time"), writer.Uint(round * 1000 + i);
      writer.Key("value"), writer.Double((round + i * i) / 7.0);
      writer.EndObject();
    }
    writer.EndArray();
    json::Document table;
    table.Parse<json::kParseValidateEncodingFlag | json::kParseFullPrecisionFlag>(text.GetString());
    for (const json::Value &row : table.GetArray())
      checksum += row["value"].GetDouble();
  }
  printf("%.2f\n", checksum);
}

#include "client/cli/arguments.h"

#include <CLI/CLI.hpp>
#include <iostream>
#include <map>

#include "kernels/base/text.h"

namespace kjudge {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.footer(
        "Example:\n  kjudge tune matmul f32:512x768 f32:768x3072\n\n"
        "Exit status: 0 done; 1 no kernel, or the work failed; 2 bad input; 3 no daemon.");
    app_.set_version_flag("--version", "kjudge " KJUDGE_VERSION);
    app_.require_subcommand(1);
    AddCommon(app_);
    AddListings();
    AddRanking();
    AddPlanning();
    AddRunning();
    AddRules();
    AddStore();
    AddUsage();
    AddCerts();
  }

  std::variant<Arguments, int> Parse(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() != 0 && app_.get_subcommands().empty()) return ComplainOfCommand();
      return app_.exit(error) == 0 ? 0 : 2;
    }
    arguments_.command = app_.get_subcommands()[0]->get_name();
    return arguments_;
  }

 private:
  int ComplainOfCommand() const {
    const std::vector<std::string> extras = app_.remaining();
    if (extras.empty()) {
      std::cerr << app_.help();
    } else {
      std::cerr << "kjudge: unknown command " << Quoted(extras[0]) << Suggestion(extras[0], names_)
                << "; see kjudge --help\n";
    }
    return 2;
  }

  void AddCommon(CLI::App& command) {
    command
        .add_option("--server", arguments_.server,
                    "unix:PATH or HOST:PORT, or several with commas to fail over (default: "
                    "KJUDGE_SERVER, else where kjudged listens)")
        ->type_name("ADDR");
    const auto add_file = [&command](const char* flag, std::string& path, const char* meaning) {
      command.add_option(flag, path, meaning)->type_name("FILE");
    };
    add_file("--tls-ca", arguments_.tls_ca, "The daemon's authority (default: KJUDGE_TLS_CA)");
    add_file("--tls-cert", arguments_.tls_cert, "Your certificate (default: KJUDGE_TLS_CERT)");
    add_file("--tls-key", arguments_.tls_key, "Its key (default: KJUDGE_TLS_KEY)");
    add_file("--token-file", arguments_.token_file, "Your token (default: KJUDGE_TOKEN_FILE)");
    command.add_flag("--json", arguments_.json, "Print one JSON object a line");
  }

  CLI::App& Add(const std::string& name, const std::string& summary, const std::string& example) {
    names_.push_back(name);
    CLI::App& command = *app_.add_subcommand(name, summary);
    command.footer("Example:\n  kjudge " + name + " " + example);
    AddCommon(command);
    return command;
  }

  CLI::Option* AddWords(CLI::App& command, const std::string& name, const std::string& meaning) {
    return command.add_option(name, arguments_.words, meaning)->type_name("");
  }

  void AddConstraints(CLI::App& command) {
    command
        .add_option("--on", arguments_.on,
                    "A device (cpu, cuda:0) or backend to consider; repeatable")
        ->allow_extra_args(false)
        ->type_name("DEVICE");
    command
        .add_option("--threads", arguments_.threads,
                    "The CPU thread budget (default: OMP_NUM_THREADS, else the usable CPUs)")
        ->type_name("N");
    command.add_flag("--deterministic", arguments_.deterministic,
                     "Only kernels that give the same bits on every run");
    command
        .add_option("--max-error", arguments_.max_error,
                    "The largest error, relative to the largest output")
        ->type_name("REL");
  }

  void AddJob(CLI::App& command) {
    const auto named = [](const std::string& name) {
      return name.empty() ? "the name is empty" : "";
    };
    command.add_option("--job", arguments_.job, "Share picks with every rank of this job")
        ->check(named)
        ->type_name("NAME");
    command
        .add_option("--epoch", arguments_.epoch, "The epoch of the job or lock file (default 0)")
        ->check(CLI::NonNegativeNumber.description(""))
        ->type_name("N");
  }

  void AddLock(CLI::App& command) {
    command
        .add_option("--lock", arguments_.lock_file,
                    "Take the pick from a lock file, not from the daemon")
        ->check(CLI::ExistingPath.description(""))
        ->excludes("--job")
        ->type_name("FILE");
  }

  void AddDeviceClass(CLI::App& command) {
    command
        .add_option("--device-class", arguments_.device_class,
                    "Hardware elsewhere: any unique part of a stored class's name")
        ->type_name("NAME");
  }

  CLI::App& AddForProblems(const std::string& name, const std::string& summary,
                           const std::string& example) {
    CLI::App& command = Add(name, summary, example);
    CLI::Option* words = AddWords(
        command, "PROBLEM", "An op, its operands as DTYPE:SHAPE, and attributes as NAME=VALUE");
    command
        .add_option("-f,--file", arguments_.workload,
                    "A file with a problem a line, or - for standard input")
        ->type_name("WORKLOAD")
        ->excludes(words);
    AddConstraints(command);
    AddJob(command);
    return command;
  }

  void AddListings() {
    Add("status", "Show the daemon's health", "--wait 10")
        .add_option("--wait", arguments_.wait, "Wait this long for a daemon that is starting")
        ->type_name("SECONDS");
    Add("devices", "List the daemon's devices", "--all")
        .add_flag("--all", arguments_.all, "Add every stored device class");
    CLI::App& kernels = Add("kernels", "List the kernels", "matmul");
    AddWords(kernels, "OP", "Only this op's")->expected(1)->allow_extra_args(false);
    AddDeviceClass(kernels);
    AddWords(Add("supports", "Exit 0 if there is a kernel for an op and dtypes, else 1",
                 "matmul f32 f32 f32"),
             "OP_AND_DTYPES", "An op, its input dtypes, then its output's")
        ->required();
  }

  void AddRanking() {
    for (CLI::App* command :
         {&AddForProblems("pick", "Rank the kernels for a problem",
                          "matmul f32:512x768 f32:768x3072"),
          &AddForProblems("explain", "Show what decided a pick, and why kernels were rejected",
                          "matmul f32:1x2048 f32:2048x5632:T")}) {
      command->add_flag("--all", arguments_.all,
                        "Show every candidate, not only those worth keeping");
      AddDeviceClass(*command);
    }
    AddLock(*app_.get_subcommand("pick"));
    CLI::App& tune = AddForProblems("tune", "Verify and time the kernels that are not measured yet",
                                    "-f deploy/workloads/gpt2-train.txt --budget 60");
    tune.add_option("--budget", arguments_.budget, "Time for all the problems together")
        ->type_name("SECONDS");
    tune.add_flag("--force", arguments_.force, "Time again what is already measured");
  }

  void AddPlanning() {
    CLI::App& plan = Add("plan", "Fuse a graph's casts, and pick a kernel for each node",
                         "graph.txt --fuse relaxed\n\n"
                         "where graph.txt has:\n  x = f32:4\n  h = cast x to=bf16\n  y = neg h");
    AddWords(plan, "GRAPH", "A file with a value a line, or - for standard input")
        ->required()
        ->expected(1)
        ->allow_extra_args(false);
    const std::map<std::string, Fusion> modes = {
        {"exact", Fusion::kExact}, {"relaxed", Fusion::kRelaxed}, {"off", Fusion::kOff}};
    plan.add_option_function<std::string>(
            "--fuse",
            [this, modes](const std::string& mode) { arguments_.fusion = modes.at(mode); },
            "exact (default) keeps dtypes and rounding; relaxed may change them; off drops no cast")
        ->transform(CLI::IsMember(modes, CLI::ignore_case).description(""))
        ->type_name("MODE");
    AddConstraints(plan);
    AddDeviceClass(plan);
  }

  void AddRunning() {
    CLI::App& run = Add("run", "Run the pick on .npy files", "sum x.npy axes=1 -o y.npy");
    AddWords(run, "OP_AND_INPUTS",
             "An op, a .npy file for each input, and attributes as NAME=VALUE")
        ->required();
    run.add_option("-o,--output", arguments_.output, "The .npy file to write")
        ->required()
        ->type_name("FILE");
    run.add_flag("--local", arguments_.local, "Run in this process, not on the daemon");
    run.add_option("--kernel", arguments_.kernel, "Run this kernel, whatever its rank")
        ->type_name("NAME");
    AddConstraints(run);
    AddJob(run);
    AddLock(run);
  }

  void AddRules() {
    CLI::App& job =
        Add("job", "List jobs, or show, export or delete one", "export run-42 -o run-42.lock");
    AddWords(job, "ACTION_AND_NAME", "list, show NAME, export NAME or delete NAME")->required();
    job.add_option("-o,--output", arguments_.output,
                   "The lock file to write (default: standard output)")
        ->type_name("FILE");
    AddWords(
        Add("pin", "Put a kernel first for a problem", "matmul f32:64x64 f32:64x64 blis/gemm-t1"),
        "PROBLEM_AND_NAME", "A problem, then a kernel's name")
        ->required();
    AddWords(Add("unpin", "Remove a problem's pin", "matmul f32:64x64 f32:64x64"), "PROBLEM",
             "The problem")
        ->required();
    AddWords(Add("ban", "Rule a kernel out", "matmul blis/gemm-t1"), "OP_AND_NAME",
             "An op, then a kernel's name")
        ->required();
    AddWords(Add("unban", "Lift a kernel's ban and quarantine", "matmul blis/gemm-t1"),
             "OP_AND_NAME", "An op, then a kernel's name")
        ->required();
  }

  void AddOneWord(CLI::App& command, const std::string& name, const std::string& meaning) {
    AddWords(command, name, meaning)->required()->expected(1)->allow_extra_args(false);
  }

  void AddOutput(CLI::App& command) {
    command
        .add_option("-o,--output", arguments_.output,
                    "The file to write (default: standard output)")
        ->type_name("FILE");
  }

  void AddClassFilter(CLI::App& command) {
    command
        .add_option("--device-class", arguments_.device_class,
                    "Only this class: any unique part of its name")
        ->type_name("NAME");
  }

  void AddUsage() {
    CLI::App& misses =
        Add("misses", "Rank the structures that most need a specialised kernel", "--all");
    misses.add_flag("--all", arguments_.all, "Show more than the first 20");
    CLI::App& telemetry =
        Add("telemetry", "Write dispatch and miss records as Fuel's JSON Lines", "-o picks.jsonl");
    AddOutput(telemetry);
    CLI::App& report = Add("report", "Write an HTML page of winners, hosts, failures and misses",
                           "-o report.html");
    report.add_option("-o,--output", arguments_.output, "The page to write")
        ->required()
        ->type_name("FILE");
    for (CLI::App* command : {&misses, &telemetry, &report}) AddClassFilter(*command);
  }

  void AddStore() {
    CLI::App& out = Add("export", "Write the whole store as text, or its timings for another tool",
                        "--format csv -o timings.csv");
    out.add_option("--format", arguments_.format, "kjudge (default, lossless), csv or tunableop")
        ->transform(CLI::IsMember({"kjudge", "csv", "tunableop"}, CLI::ignore_case).description(""))
        ->type_name("NAME");
    AddOutput(out);
    AddClassFilter(out);
    CLI::App& in =
        Add("import", "Add what the store lacks from an export, or another tool's timings",
            "timings.csv --device-class h100");
    AddWords(in, "FILE",
             "Exports, timings CSVs, TunableOp or autotune.json files; - is standard input")
        ->required();
    in.add_option("--device-class", arguments_.device_class, "A name for the device that was timed")
        ->type_name("NAME");
    in.add_flag("--skip-bad", arguments_.skip_bad, "Import the good rows of a file with bad ones");
    AddOneWord(Add("backup", "Write a consistent copy of the store, as an SQLite store", "copy.db"),
               "FILE", "The file to write");
    AddOneWord(Add("forget", "Remove one host's measurements and quarantines", "node17"), "HOST",
               "The host, as explain names it");
  }

  void AddCerts() {
    CLI::App& certs = *app_.add_subcommand(names_.emplace_back("certs"),
                                           "Make certificates, tokens and settings for TLS");
    certs.footer(
        "Example:\n  kjudge certs init pki --server head1:7070,head2:7070\n"
        "  kjudge certs add pki alice --role admin");
    AddWords(certs, "ACTION_AND_DIR", "init DIR, add DIR NAME, or renew DIR")->required();
    certs
        .add_option("--server", arguments_.server,
                    "For init and renew: where clients reach the daemons (default: this host:7070)")
        ->type_name("ADDR");
    certs.add_option("--role", arguments_.role, "For add: what the client may do (default write)")
        ->check(CLI::IsMember({"read", "write", "admin"}));
    certs.add_flag("--token", arguments_.token, "For add: a token in place of a certificate");
    certs.add_flag("--json", arguments_.json, "Print one JSON object a line");
  }

  CLI::App app_{"Asks kjudged for the fastest correct kernel.", "kjudge"};
  Arguments arguments_;
  std::vector<std::string> names_;
};

}  // namespace

std::variant<Arguments, int> ParseArguments(int argc, char** argv) {
  return CommandLine().Parse(argc, argv);
}

}  // namespace kjudge

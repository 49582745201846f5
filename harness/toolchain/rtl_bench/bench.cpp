// The bench around a Verilated NPU. It speaks version 2 of the co-simulation protocol.
#include <memory>
#include <sstream>

#include "Vnpu.h"
#include "axi_memory.h"
#include "bind.h"
#include "verilated.h"
#include "verilated_fst_c.h"

namespace {

constexpr unsigned RESET_CYCLES = 16, SETTLING_CYCLES = 64, APB_TIMEOUT_CYCLES = 10000;  // of the registers
constexpr unsigned CYCLES_OF_A_POLL = 4, LONGEST_PAUSE = 128;
constexpr unsigned NANOSECONDS_PER_CYCLE = 10;

[[noreturn]] void give_up(const std::string& why) {
    std::cerr << why << "\n";
    std::exit(1);
}

// The NPU from one power-on to the next.
class Bench {
public:
    Bench(Host& host, int seed, int argc, char** argv) : host_(host) {
        context_.threads(1);
        context_.commandArgs(argc, argv);
        context_.traceEverOn(true);
        context_.randReset(seed ? 2 : 0);
        context_.randSeed(seed ? seed : 1);
        top_ = std::make_unique<Vnpu>(&context_);
        bind(*top_, p_);
        memory = std::make_unique<AxiMemory>(p_, host);
        divider_ = p_.register_clock.exists() ? REGISTER_CLOCK_DIVIDER : 1;
        host.cycle = host.last_traffic = 0;
        host.forget_pages();
        power_on();
    }

    ~Bench() {
        trace("");
        top_->final();
    }

    std::unique_ptr<AxiMemory> memory;

    bool irq() const { return p_.irq.get(); }

    void tick(uint64_t cycles) {
        for (; cycles; --cycles) cycle();
    }

    // Polls ever more rarely, so that a waveform shows the job and not the polls. It never takes longer than `cycles`.
    bool wait(uint32_t offset, uint32_t mask, uint32_t value, uint64_t cycles, uint64_t most_quiet) {
        const uint64_t end = host_.cycle + cycles;
        for (uint64_t pause = 4; host_.cycle + CYCLES_OF_A_POLL * divider_ <= end; pause += pause < LONGEST_PAUSE) {
            if (transfer(offset, 0, 0) != " error" && (data_ & mask) == value) return true;
            if (host_.cycle - host_.last_traffic >= most_quiet) return false;
            tick(std::min(pause, end - std::min(end, host_.cycle)));
        }
        tick(end - std::min(end, host_.cycle));
        return false;
    }

    void request(unsigned bits) {
        while (host_.cycle % divider_) cycle();
        p_.quiesce.set(bits & 1);
        p_.resource_reset.set(bits >> 1 & 1);
    }

    // A word for the answer: the value that was read, or `error`. No strobes mean a read.
    std::string transfer(uint32_t offset, uint32_t value, unsigned strobes) {
        if (strobes && strobes != 15 && !p_.pstrb.exists()) return " error";  // as a bridge to APB3 would
        while (host_.cycle % divider_) cycle();
        p_.paddr.set(APB_BASE + offset);
        p_.pwrite.set(strobes != 0);
        p_.pwdata.set(value);
        p_.pstrb.set(strobes);
        p_.psel.set(1);
        register_cycle();
        p_.penable.set(1);
        unsigned waited = 0;
        do register_cycle();
        while (!ready_ && ++waited < APB_TIMEOUT_CYCLES);
        p_.psel.set(0);
        p_.penable.set(0);
        if (!ready_) host_.violation("APB: PREADY stays low");
        return !ready_ || refused_ ? " error" : " " + std::to_string(strobes ? 0 : data_);
    }

    // An empty name ends the waveform.
    void trace(const std::string& file) {
        host_.joins_writes = file.empty();
        if (tracing_) waveform_->close();
        tracing_ = !file.empty();
        if (!tracing_) return;
        if (waveform_) give_up("there is one waveform for each power-on");
        waveform_ = std::make_unique<VerilatedFstC>();
        top_->trace(waveform_.get(), 99);
        waveform_->open(file.c_str());
        if (!waveform_->isOpen()) give_up("cannot write " + file);
    }

private:
    void power_on() {
        set_resets(false);
        top_->eval();  // so that an asynchronous reset sees an edge
        set_resets(true);
        for (unsigned count = 0; count < RESET_CYCLES; ++count) register_cycle();
        memory->check_quiet_in_reset();
        set_resets(false);
        for (unsigned count = 0; count < SETTLING_CYCLES; ++count) register_cycle();
    }

    void set_resets(bool active) {
        in_reset_ = active;
        for (const ResetPort& reset : p_.resets) reset.signal.set(active == reset.active_level);
    }

    void register_cycle() {
        do cycle();
        while (host_.cycle % divider_);
    }

    // Inputs change at the falling edge. The rising edge of cycle N comes at 10 N ns.
    void cycle() {
        unsigned phase = ++host_.cycle % divider_;
        if (!in_reset_) memory->drive();
        p_.clock.set(0);
        if (phase == (divider_ / 2 + 1) % divider_) p_.register_clock.set(0);
        evaluate(host_.cycle * NANOSECONDS_PER_CYCLE - NANOSECONDS_PER_CYCLE / 2);
        if (!in_reset_) memory->sample();
        if (phase == 0) {
            ready_ = p_.pready.get(), refused_ = p_.pslverr.get(), data_ = p_.prdata.get();
            p_.register_clock.set(1);
        }
        p_.clock.set(1);
        evaluate(host_.cycle * NANOSECONDS_PER_CYCLE);
        if (context_.gotFinish()) give_up("the RTL called $finish");
    }

    void evaluate(uint64_t nanoseconds) {
        context_.time(nanoseconds);
        top_->eval();
        if (tracing_) waveform_->dump(nanoseconds);
    }

    Host& host_;
    VerilatedContext context_;
    std::unique_ptr<Vnpu> top_;
    Ports p_;
    unsigned divider_ = 1;
    bool in_reset_ = false, ready_ = false, refused_ = false;
    uint32_t data_ = 0;
    std::unique_ptr<VerilatedFstC> waveform_;
    bool tracing_ = false;
};

std::string obey(Bench& bench, Host& host, const std::string& verb, std::istringstream& words) {
    std::string values;
    uint64_t first = 0, second = 0, third = 0, cycles = 0, most_quiet = 0;
    if (verb == "read") {
        while (words >> first) values += bench.transfer(first, 0, 0);
    } else if (verb == "write" && words >> first >> second >> third) {
        host.forget_pages();
        host.last_traffic = host.cycle;
        values = bench.transfer(first, second, third);
    } else if (verb == "tick" && words >> first) {
        bench.tick(first);
    } else if (verb == "wait" && words >> first >> second >> third >> cycles >> most_quiet) {
        values = bench.wait(first, second, third, cycles, most_quiet) ? " 1" : " 0";
    } else if (verb == "request" && words >> first) {
        host.last_traffic = host.cycle;
        bench.request(first);
    } else if (verb == "fail" && words >> first) {
        bench.memory->fail_burst(first);
    } else if (verb == "starve" && words >> first) {
        host.last_traffic = host.cycle;
        bench.memory->starve(first);
    } else if (verb == "memory") {
        MemoryTiming timing;
        words >> timing.read >> timing.write >> timing.read_gap >> timing.write_gap;
        words >> timing.back_pressure >> timing.seed;
        bench.memory->set_timing(timing);
    } else if (verb == "trace") {
        std::string file;
        std::getline(words >> std::ws, file);
        bench.trace(file);
    } else {
        give_up("unknown command: " + verb);
    }
    return values;
}

}  // namespace

int main(int argc, char** argv) {
    Host host;
    std::unique_ptr<Bench> bench;
    for (std::string line; std::getline(std::cin, line);) {
        std::istringstream words(line);
        std::string verb, values;
        int seed = 0;
        if (words >> verb && verb == "reset" && words >> seed) {
            bench.reset();
            bench = std::make_unique<Bench>(host, seed, argc, argv);
        } else if (bench) {
            values = obey(*bench, host, verb, words);
        } else {
            give_up("the first command must be `reset SEED`");
        }
        host.answer(bench->irq(), values);
    }
}

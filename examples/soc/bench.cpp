// A whole Verilator bench for a SoC. docs/how-to/simulated-soc.md says how to build and use it.
#include <hil_pins.h>

#include "Vecho_soc.h"

int main()
{
    Vecho_soc top;
    hil::Uart uart(24e6);
    hil::Jtag jtag;
    hil::Idler idler(uart, jtag);

    // An asynchronous reset needs a falling edge.
    for (const bool level : {true, false, true}) {
        top.rst_n = top.trst_n = level;
        top.eval();
    }
    while (!Verilated::gotFinish()) {
        top.uart_rx = uart.tick(top.uart_tx);
        jtag.tick(top.tdo);
        top.tck = jtag.tck, top.tms = jtag.tms, top.tdi = jtag.tdi, top.trst_n = jtag.trst_n;
        idler.tick(true);  // this design does nothing unless the host asks
        for (const bool level : {false, true}) {
            top.clk = level;
            top.eval();
        }
    }
    top.final();
}

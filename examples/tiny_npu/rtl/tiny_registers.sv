// The register block of docs/hardware/npu-abi.md, on APB4 with no wait states.
module tiny_registers
  import tiny_pkg::*;
(
    input  logic        clk, rst_n,
    input  defects_t    defects,
    input  logic        psel, penable, pwrite,
    input  logic [11:0] paddr,
    input  logic [3:0]  pstrb,
    input  logic [31:0] pwdata,
    output logic [31:0] prdata,
    output logic        pslverr, irq,

    output logic        start, abort,
    output logic [31:0] job_base, timeout,
    output logic [15:0] job_count,
    input  logic        draining, finished,
    input  outcome_t    outcome
);
  localparam logic [11:0] CONTROL = 'h10, IRQ_STATE = 'h14, IRQ_ENABLE = 'h18, IRQ_TEST = 'h1c;
  localparam logic [11:0] JOB_BASE = 'h20, JOB_COUNT = 'h24, JOB_ID = 'h28, TIMEOUT = 'h2c, PERF_CONTROL = 'h6c;

  logic busy, snapshot_valid, readable, writable;
  logic [2:0] irq_state, irq_enable;
  logic [31:0] job_id, result_id, generation, active_cycles;
  logic [31:0] snapshot_id, snapshot_generation, snapshot_cycles, snapshot_retired;
  outcome_t result;

  wire ready = !busy && irq_state == 0;
  wire writes = psel && penable && pwrite && !pslverr;
  wire soft_reset = writes && paddr == CONTROL && pwdata == 4;

  assign start = writes && paddr == CONTROL && pwdata == 1;
  assign abort = writes && paddr == CONTROL && pwdata == 2;
  assign pslverr = psel && penable && !(pwrite ? writable && pstrb == '1 : readable);
  assign irq = |(irq_state & (defects.unmasked_irq ? '1 : irq_enable));

  always_comb
    case (paddr)
      CONTROL: writable = pwdata == 1 && ready && job_count != 0 || pwdata == 2 || pwdata == 4 && !busy;
      IRQ_STATE, IRQ_ENABLE, IRQ_TEST: writable = pwdata < 8;
      JOB_BASE: writable = !busy && pwdata[5:0] == 0;
      JOB_COUNT: writable = !busy && pwdata != 0 && pwdata < 65536;
      JOB_ID: writable = !busy;
      TIMEOUT: writable = !busy && pwdata != 0;
      PERF_CONTROL: writable = pwdata == 1;
      default: writable = 0;
    endcase

  always_comb begin
    readable = paddr < 'hd0 && paddr[1:0] == 0 && !(paddr inside {CONTROL, IRQ_TEST, PERF_CONTROL});
    case (paddr)
      'h00: prdata = "NPU1";
      'h04: prdata = 32'h1_0000;
      'h08: prdata = 32'h7f;
      'h0c: prdata = 32'({result.code != NO_RESULT, 2'b00, draining, busy, ready});
      IRQ_STATE: prdata = 32'(irq_state);
      IRQ_ENABLE: prdata = 32'(irq_enable);
      JOB_BASE: prdata = job_base;
      JOB_COUNT: prdata = 32'(job_count);
      JOB_ID: prdata = job_id;
      TIMEOUT: prdata = timeout;
      'h30: prdata = result_id;
      'h34: prdata = 32'(result.code);
      'h38: prdata = 32'(result.completed);
      'h3c: prdata = result.code == ERROR ? 32'(result.completed) : '1;
      'h40: prdata = 32'(result.fault);
      'h44: prdata = result.address;
      'h48: prdata = result.code == ERROR ? 32'({12'hff0, result.bus}) : 0;
      'h4c: prdata = 1;
      'h50: prdata = 65536;
      'h54: prdata = 32'h8_0040;
      'h58: prdata = 1024;
      'h5c: prdata = 4096;
      'h60: prdata = 1 << MAX_POOL | 1 << CLAMP;
      'h68: prdata = generation;
      'h70: prdata = 32'({snapshot_valid, 1'b0});
      'h74: prdata = snapshot_id;
      'h78: prdata = snapshot_generation;
      'h7c: prdata = 128;
      'h80: prdata = snapshot_cycles;
      'hc8: prdata = snapshot_retired;
      default: prdata = 0;
    endcase
  end

  task automatic clear();
    {busy, irq_state, irq_enable, job_base, job_count, job_id, result, result_id, active_cycles} <= '0;
    {snapshot_valid, snapshot_id, snapshot_generation, snapshot_cycles, snapshot_retired} <= '0;
    timeout <= 72_000_000;
  endtask

  always_ff @(posedge clk or negedge rst_n)
    if (!rst_n) begin
      clear();
      generation <= 0;
    end else if (soft_reset) begin
      clear();
      generation <= generation + 1;
    end else begin
      irq_state <= irq_state & ~(writes && paddr == IRQ_STATE ? pwdata[2:0] : 0)
          | (writes && paddr == IRQ_TEST ? pwdata[2:0] : 0) | (finished ? 3'b1 << outcome.code - 1 : 0);
      if (busy) active_cycles <= active_cycles + 1;
      if (finished) {busy, result, result_id} <= {1'b0, outcome, job_id};
      if (start) {busy, result, active_cycles} <= {1'b1, outcome_t'(0), 32'd0};
      if (writes)
        case (paddr)
          IRQ_ENABLE: irq_enable <= pwdata[2:0];
          JOB_BASE: job_base <= pwdata;
          JOB_COUNT: job_count <= pwdata[15:0];
          JOB_ID: job_id <= pwdata;
          TIMEOUT: timeout <= pwdata;
          PERF_CONTROL: begin
            {snapshot_valid, snapshot_generation, snapshot_cycles} <= {1'b1, generation, active_cycles};
            snapshot_id <= busy ? job_id : result_id;
            snapshot_retired <= busy ? 32'(outcome.completed) : 32'(result.completed);
          end
          default: ;
        endcase
    end
endmodule

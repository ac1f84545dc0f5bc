const roots = "where parent_action_name is null"

/** The index on a run's actions by phase and time. */
export const phaseIndex = "flyte_recorder_actions_phase"

/** The indexes that keep reads fast. Reads are right without them. Only the first holds every row. */
export const readIndexes: ReadonlyArray<{ readonly name: string; readonly on: string }> = [
  // Serves a run's default order, its counts and its phase filters, and its order by time as a merge of its phases.
  {
    name: phaseIndex,
    on: "actions (project, domain, run_name, phase, created_at desc, name desc)"
  },
  { name: "idx_actions_paused", on: "actions (project, domain, run_name) where phase = 9" },
  { name: "flyte_recorder_runs_created", on: `actions (project, domain, created_at, run_name) ${roots}` },
  {
    name: "flyte_recorder_runs_phase",
    on: `actions (project, domain, phase, created_at desc, run_name desc) ${roots}`
  },
  { name: "flyte_recorder_all_runs_created", on: `actions (created_at, run_name) ${roots}` },
  { name: "flyte_recorder_all_runs_phase", on: `actions (phase, created_at desc, run_name desc) ${roots}` },
  { name: "flyte_recorder_runs_task", on: `actions (task_name, created_at) ${roots}` },
  { name: "flyte_recorder_runs_updated", on: `actions (updated_at) ${roots}` }
]

/**
 * A label's value in an encoded `RunSpec`, or null. Labels are field 1 of the spec, their entries field 1 of that, and
 * an entry's key and value its fields 1 and 2. Tag 10 is field 1 with a length, and tag 18 is field 2.
 */
const runLabel = `
create or replace function flyte_recorder_run_label(spec bytea, wanted bytea) returns text
language plpgsql immutable strict as $$
declare
  size constant int := length(spec);
  pos int := 0; start int; labels_end int := 0; entry_end int := -1;
  tag bigint; number bigint; octet int; shift int;
  entry_key bytea; entry_value bytea; result bytea;
begin
  while pos < size loop
    start := pos;
    tag := null;
    loop
      number := 0; shift := 0;
      loop
        octet := get_byte(spec, pos);
        number := number | ((octet & 127)::bigint << shift);
        pos := pos + 1; shift := shift + 7;
        exit when octet < 128;
      end loop;
      exit when tag is not null;
      tag := number;
      exit when tag & 7 not in (0, 2);
    end loop;
    if tag & 7 <> 2 then
      pos := pos + case tag & 7 when 1 then 8 when 5 then 4 else 0 end;
    elsif number not between 0 and size - pos then
      return null;
    elsif tag = 10 and start >= labels_end then
      labels_end := pos + number;
    elsif tag = 10 and start >= entry_end then
      entry_end := pos + number; entry_key := ''; entry_value := '';
    else
      if start < entry_end and tag = 10 then entry_key := substr(spec, pos + 1, number::int);
      elsif start < entry_end and tag = 18 then entry_value := substr(spec, pos + 1, number::int);
      end if;
      pos := pos + number;
    end if;
    if pos = entry_end and entry_key = wanted then result := entry_value; end if;
  end loop;
  return convert_from(result, 'UTF8');
exception when data_exception then
  return null;
end $$`

/** The functions that label filters need. Each statement can be repeated. */
export const readFunctions: ReadonlyArray<string> = [runLabel]

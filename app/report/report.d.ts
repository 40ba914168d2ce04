// What a report holds (contents.py).

/** The index of a value in the pool. */
type Pooled<T> = number & { readonly valueType?: T };

interface ReportContents {
  about: string[];
  /** The view that was shared. */
  start: Pick<View, "step" | "node" | "inside" | "tab">;
  verdict: Part;
  steps: ReportStep[];
  tabs: ReportTab[];
  hasErrors: boolean;
  pool: string[];
}

interface ReportStep {
  name: string;
  caption: Part;
  list: Pooled<Part>;
  changes: Pooled<Part>;
  pictures: Record<string, Pooled<Picture>>;
  nodes: Pooled<Record<string, Pooled<ReportNode>>>;
  /** By name, for the nodes that the step removes and adds; empty where there is none. */
  successors: Record<string, string>;
  predecessors: Record<string, string>;
}

interface ReportTab {
  name: string;
  title: string;
  count?: number | null;
  /** Each by theme. */
  variants?: Record<string, Pooled<Part>>[];
}

interface ReportNode {
  op: string;
  origins: string[];
  /** What a search looks at, by field (app/panels/shell/search.py). */
  searched: Record<string, string>;
  outputs: { name: string; fields: Pooled<Part> }[];
  inputs: { name: string; isWeight: boolean; fields: Pooled<Part> }[];
  placement: Record<string, string>;
  attributes: Record<string, string>;
}

interface ReportView extends Pick<View, "step" | "node" | "inside" | "tab" | "theme"> {
  variant: number;
}

type UpdateReport = (changes: Partial<ReportView>) => void;

/** A serialized panel, or a part of one (serialization.py). */
type Part = string | number | ElementPart | FigurePart | TablePart | Part[];

interface PartAttributes {
  className?: string;
  style?: Record<string, string | number | undefined>;
  [name: string]: unknown;
}

interface ElementPart {
  tag: string;
  attributes: PartAttributes;
  children: Part;
}

interface FigurePart {
  figure: { data: object[]; layout: object };
  config: object | null;
  attributes: PartAttributes;
}

interface TablePart {
  rows: TableRow[];
  columns: Column[];
}

type TableRow = Row & Record<string, string | number | undefined>;

interface Column {
  field: string;
  headerName?: string;
  width?: number;
  /** An object stands for a class that depends on the row. */
  cellClass?: string | object;
}

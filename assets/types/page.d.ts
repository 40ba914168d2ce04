// The page's own helpers, and as much of its libraries as the scripts use.

/// <reference types="cytoscape" />

type TagOf<S extends string> = S extends `${infer Tag}.${string}` ? Tag : S;
type ElementOf<S extends string> =
  TagOf<S> extends keyof HTMLElementTagNameMap ? HTMLElementTagNameMap[TagOf<S>] : HTMLElement;
type Child = Node | string | false | null | undefined;

// biome-ignore lint/suspicious/noExplicitAny: the argument is JSON that a Python panel wrote
type Command = (argument?: any) => unknown;

/** `path` includes the folder that was dropped, if any. */
interface ChosenFile {
  file: File;
  path: string;
}

/** What the user has said of each chosen file, or of each folder by its name. */
type FileChoices = Map<File | string, string>;

/** A row of a table (app/panels/widgets/tables.py). */
interface Row {
  node?: string;
  view?: ViewChanges;
  dialog?: string;
}

type Grid = import("ag-grid-community").GridApi<Row>;

interface Trace {
  type: string;
  base: number[];
  x: number[];
  y: number[];
  width: number | number[];
  line: { color: string; width: number };
  meta?: { gaps?: boolean; arrows?: boolean; labels?: string[]; leastLetters?: number };
}

interface Plot extends HTMLElement {
  data: Trace[];
  layout: { shapes?: { name?: string; x0: number; x1: number }[]; meta?: { fitsHeight?: number } };
  on(event: "plotly_afterplot", listener: () => void): void;
  on(event: "plotly_click", listener: (click: PlotClick) => void): void;
}

interface PlotClick {
  points: { customdata?: string | ViewChanges | (string | ViewChanges)[] }[];
}

interface Axis {
  toPixel: (value: number) => number;
  /** In pixels. */
  length: number;
  range: number[];
  autorange: boolean;
}

interface Axes {
  xaxis: Axis;
  yaxis: Axis;
}

interface PlotlyLibrary {
  newPlot(box: HTMLElement, data: object[], layout: object, config: object): Promise<Plot>;
  relayout(plot: Plot, changes: Record<string, number[]>): Promise<Plot>;
  purge(plot: Plot): void;
}

interface Window {
  Plotly: PlotlyLibrary;
  React: {
    createElement(tag: string | object, props: object | null, ...children: unknown[]): object;
    useEffect(effect: () => void, dependencies: unknown[]): void;
  };
  ReactDOM: {
    createPortal(children: unknown, parent: Element): object;
    createRoot(parent: Element): { render(component: object): void };
    flushSync(action: () => void): void;
  };
  dash_cytoscape: { Cytoscape: object };
  dash_component_api: { useDashContext(): { useLoading(): boolean } };
  passlensComponents: object;
  dash_clientside: { set_props(id: string, props: object): void; passlens?: object };
  dashAgGridFunctions?: object;
  dashAgGridComponentFunctions?: object;
  /** For tests, and for the browser's console. */
  passlens: {
    readonly view: View;
    update(changes: ViewChanges): void;
    watch(watcher: (changes: ViewChanges) => unknown): void;
    beside?: cytoscape.Core;
  };
}

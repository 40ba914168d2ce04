// What the canvas is sent. tests/app/drawing/test_browser_types.py compares it with app/drawing/ and
// app/panels/canvas/scene.py.

type NodeKind = "op" | "boundary" | "group" | "frame" | "port" | "caption";
type Mark = "invalid" | "warning" | "added" | "removed" | "changed" | "uninferred" | "host";
type Pair = [number, number];

/** app/drawing/scene_nodes.py explains its fields. */
interface SceneNode {
  id: string;
  kind: NodeKind;
  label: string;
  width: number;
  height: number;
  detail: string;
  name: string;
  colour: string;
  marks: Partial<Record<Mark, number>>;
  mix: [string, number][];
  summary: string;
  opens: boolean;
  calls: string;
  calls_id: string;
  frame: string;
  depth: number;
  x: number;
  y: number;
}

interface SceneEdge {
  id: string;
  source: string;
  target: string;
  label: string;
  points: Pair[];
  label_at: Pair | null;
  is_effect: boolean;
  is_packed: boolean;
}

interface Picture {
  width: number;
  height: number;
  nodes: SceneNode[];
  edges: SceneEdge[];
}

/** Its strings are the ids of scene nodes, unless a comment says otherwise. */
interface Scene extends Picture {
  /** Each meaning, and the name of its colour. */
  legend: [string, string][];
  selected: string | null;
  /** The selected graph node's name in this step. */
  selectedName: string;
  /** The groups around the selection, outermost first. */
  aroundSelected: string[];
  /** The first error. */
  problem: Problem | null;
  changes: string[];
  /** For each of `changes`, the name of the first graph node in it that changed. */
  changedInside: Record<string, string>;
  inside: string;
  hops: number;
  path: Breadcrumb[];
  /** Whether the scene before is of the same model, so that it can turn into this one. */
  continues: boolean;
  mergesInto: Record<string, string>;
  growsFrom: Record<string, string>;
}

interface Problem {
  id: string;
  around: string[];
}

interface Breadcrumb {
  id: string;
  label: string;
}

interface SceneBeside extends Scene {
  title: string;
  isLater: boolean;
}

interface CaptionedScene extends Scene {
  /** The number that the rewrite in view has now. */
  rewrite: number;
  /** Dash's components, once Dash has started. */
  caption?: unknown;
}

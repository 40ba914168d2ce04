// What the canvas makes of a scene.

interface Point {
  x: number;
  y: number;
}

/** `x` and `y` are its centre. */
interface Box extends Point {
  width: number;
  height: number;
}

interface Pose {
  zoom: number;
  pan: Point;
}

/** The `data` of Cytoscape's elements. */
type NodeData = Omit<SceneNode, "x" | "y">;

interface EdgeData extends Pick<SceneEdge, "id" | "source" | "target" | "label"> {
  isEffect: boolean;
  isPacked: boolean;
  isCurved: boolean;
  weights: number[];
  distances: number[];
  start: string;
  end: string;
  labelX: number;
  labelY: number;
}

/** What the user has just done, which decides where the camera goes. Its strings are ids, or "". */
interface Intent {
  /** The group that was opened or closed. */
  toggled: string;
  /** The last selection, whose place on the screen the new one takes. */
  anchor: string;
  /** To be brought into view. */
  reveal: string;
  seekChange: boolean;
  enters: boolean;
  refocuses: boolean;
}

type Shape = TextShape | PathShape | BarShape;

interface TextShape extends Point {
  text: string;
  fill: string;
  size: number;
  weight: number;
  anchor: "start" | "middle";
  /** Cached by the overlay. */
  font?: string;
}

interface PathShape {
  path: string;
  stroke: string;
  fill?: string;
  /** Cached by the overlay. */
  outline?: Path2D;
}

interface BarShape {
  bar: [x: number, y: number, width: number, height: number];
  fill: string;
}

type Point = number[];
type Box = number[];

/** One of LabelMe's. With `aside` it is a rejected or an undecided proposal, and no label. */
interface Shape {
  label: string;
  points: Point[];
  shape_type?: string;
  aside?: string;
  score?: number;
}

interface Labels {
  shapes: Shape[];
  finished: boolean;
  fault: string;
}

interface Edit {
  image: number;
  remove?: Shape[];
  add?: Shape[];
  /** Before and after. */
  finished?: [boolean, boolean];
}

interface Facts {
  name: string;
  width: number;
  height: number;
  usual: number[];
  stretched: number[];
  extremes: number[];
}

interface Project {
  folder: string;
  names: string[];
  palette: string[];
  formats: Record<string, string>;
  shown: number;
}

interface Total {
  found: number;
  total: number;
  low: number | null;
  high: number | null;
  more_to_halve: number | null;
}

interface Status {
  revision: number;
  version: number;
  classes: [string, number][];
  finished: number;
  notices: string[];
  training: {
    step: string;
    error: string;
    images: number;
    notes: string[];
    history: { images: string; objects: string; ap50: string }[];
  };
  count: {
    progress: [string, number, number] | null;
    error: string;
    failures: string[];
    waiting: number[];
    outdated: boolean;
    result: {
      images: number;
      tiles: number;
      checked: number;
      known: number;
      unfamiliar: string[];
      classes: Record<string, Total>;
    } | null;
  };
}

interface Reviewed {
  image: number;
  box: Box;
  shapes: Shape[];
  why: string;
}

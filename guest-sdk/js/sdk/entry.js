// The component's entry. It runs during the build, so a mistake in the project stops the build.

import "./globals.js";
import * as project from "../../transform";
import { serve } from "./component.ts";

export const step = serve(project);

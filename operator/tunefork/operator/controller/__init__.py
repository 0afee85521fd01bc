"""The controller of one Study: it runs the engine, and reconciles the Study's Pods and status."""

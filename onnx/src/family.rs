//! What each kind of graph that Levee writes has to provide.

use std::sync::Arc;

use tract_onnx::pb::GraphProto;

use crate::builder::{GraphBuilder, Widths};
use crate::fused::Kernel;

/// A kind of graph that is written as standard ONNX operators and fused into one tract op at load.
pub(crate) trait Family: Sized {
    fn widths(&self) -> Widths;

    fn emit(&self, builder: &mut GraphBuilder);

    /// Reads the parameters out of a graph that [`Self::emit`] may have written. The graph is
    /// untrusted: whatever this returns must be safe to emit and to run.
    fn recover(graph: &GraphProto) -> Option<Self>;

    fn kernel(&self) -> anyhow::Result<Arc<dyn Kernel>>;

    fn to_graph(&self) -> GraphProto {
        let mut builder = GraphBuilder::default();
        self.emit(&mut builder);
        builder.finish(self.widths())
    }

    /// A graph matches only if emitting the recovered parameters gives an identical graph,
    /// so the fused op never replaces a graph that computes something else.
    fn recognise(graph: &GraphProto) -> Option<Self> {
        Self::recover(graph).filter(|family| family.to_graph() == *graph)
    }
}

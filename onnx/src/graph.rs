//! The kinds of graph that a model file can hold.

use std::sync::Arc;

use tract_onnx::pb::{ModelProto, OperatorSetIdProto};

use crate::builder::{ML_DOMAIN, Widths};
use crate::checks::Checks;
use crate::family::Family;
use crate::forest::Forest;
use crate::fused::Kernel;
use crate::network::Network;

const IR_VERSION: i64 = 8;
const OPSET: i64 = 17;
const ML_OPSET: i64 = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Graph {
    Checks(Checks),
    Network(Network),
    Forest(Forest),
    /// Any other graph. It runs on tract's own operators.
    Foreign(Box<ModelProto>),
}

impl Graph {
    pub(crate) fn from_proto(proto: ModelProto) -> Self {
        let recognised = proto.graph.as_ref().and_then(|graph| {
            (Checks::recognise(graph).map(Self::Checks))
                .or_else(|| Network::recognise(graph).map(Self::Network))
                .or_else(|| Forest::recognise(graph).map(Self::Forest))
        });
        recognised.unwrap_or_else(|| Self::Foreign(Box::new(proto)))
    }

    pub(crate) fn to_proto(&self) -> ModelProto {
        let graph = match self {
            Self::Checks(checks) => checks.to_graph(),
            Self::Network(network) => network.to_graph(),
            Self::Forest(forest) => forest.to_graph(),
            Self::Foreign(proto) => return ModelProto::clone(proto),
        };
        let uses_ml = graph.node.iter().any(|node| node.domain == ML_DOMAIN);
        let opset = |domain: &str, version: i64| OperatorSetIdProto { domain: domain.into(), version };
        let opsets = [Some(opset("", OPSET)), uses_ml.then(|| opset(ML_DOMAIN, ML_OPSET))];
        ModelProto {
            ir_version: IR_VERSION,
            opset_import: opsets.into_iter().flatten().collect(),
            producer_name: "levee".into(),
            graph: Some(graph),
            ..ModelProto::default()
        }
    }

    /// The fused form of the graph, if it has one.
    pub(crate) fn fuse(&self) -> anyhow::Result<Option<(Widths, Arc<dyn Kernel>)>> {
        Ok(match self {
            Self::Checks(checks) => Some((checks.widths(), checks.kernel()?)),
            Self::Network(network) => Some((network.widths(), network.kernel()?)),
            Self::Forest(forest) => Some((forest.widths(), forest.kernel()?)),
            Self::Foreign(_) => None,
        })
    }
}

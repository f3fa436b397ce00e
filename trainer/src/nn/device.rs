//! Selects burn's device, and converts between vectors and tensors.

use std::sync::OnceLock;

use anyhow::{Result, bail, ensure};
use burn::tensor::{Device, Tensor, TensorData};
use clap::ValueEnum;

static DEVICE: OnceLock<Device> = OnceLock::new();

#[derive(clap::Args, Clone, Copy, Debug, Default)]
pub struct DeviceChoice {
    /// Where networks are trained. All but flex need the cargo feature of the same name
    #[arg(long, value_enum, default_value_t)]
    device: Backend,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum Backend {
    /// The processor, with fused kernels
    #[default]
    Flex,
    Ndarray,
    Wgpu,
}

impl DeviceChoice {
    /// Sets what [`device`] gives for the rest of the process.
    pub fn select(&self) -> Result<()> {
        let chosen = match self.device {
            Backend::Flex => Device::flex(),
            #[cfg(feature = "ndarray")]
            #[allow(deprecated)]
            Backend::Ndarray => Device::ndarray(),
            #[cfg(feature = "wgpu")]
            Backend::Wgpu => Device::wgpu(burn::tensor::DeviceKind::default()),
            #[allow(unreachable_patterns)]
            missing => {
                let name = format!("{missing:?}").to_lowercase();
                bail!("this build has no {name} device; build levee with `--features {name}`")
            }
        };
        ensure!(*DEVICE.get_or_init(|| chosen.clone().autodiff()) == chosen, "another device is already in use");
        Ok(())
    }
}

/// The chosen device, or flex, with automatic differentiation.
pub fn device() -> Device {
    DEVICE.get_or_init(|| Device::flex().autodiff()).clone()
}

/// Rows of `width` numbers.
pub fn matrix(values: Vec<f32>, width: usize) -> Tensor<2> {
    let shape = [values.len() / width, width];
    Tensor::from_data(TensorData::new(values, shape), &device())
}

pub fn vector(values: Vec<f32>) -> Tensor<1> {
    let shape = [values.len()];
    Tensor::from_data(TensorData::new(values, shape), &device())
}

pub fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.try_into_vec_as().expect("the device gives back the numbers that it holds")
}

/// The given rows, end to end.
pub fn gather(values: &[f32], width: usize, rows: &[usize]) -> Vec<f32> {
    let mut gathered = Vec::with_capacity(rows.len() * width);
    rows.iter().for_each(|row| gathered.extend_from_slice(&values[row * width..][..width]));
    gathered
}

//! Packs meshes into one vertex buffer, unloads some, grows the buffer and draws the result.
//!
//! A `Vec` stands in for the GPU's memory. The pool never sees it: it deals in offsets alone.

#[path = "support/random.rs"]
mod random;

use std::ops::Range;

use random::Random;
use segpool::{RangeError, RangePool};

/// A position, a normal and texture coordinates.
type Vertex = [f32; 8];

/// The pool's unit is 256 bytes, so its bookkeeping is about a thousandth of the buffer.
const VERTICES_A_UNIT: usize = 256 / size_of::<Vertex>();

struct Mesh {
    id: u16,
    units: Range<usize>,
    vertex_count: usize,
}

impl Mesh {
    /// What a draw call is given.
    fn vertices(&self) -> Range<usize> {
        let first = self.units.start * VERTICES_A_UNIT;
        first..first + self.vertex_count
    }

    fn vertex(&self) -> Vertex {
        [self.id.into(); 8]
    }
}

struct VertexBuffer {
    vertices: Vec<Vertex>,
    pool: RangePool,
}

impl VertexBuffer {
    fn new(units: usize) -> Self {
        Self {
            vertices: vec![Vertex::default(); units * VERTICES_A_UNIT],
            pool: RangePool::new(units),
        }
    }

    fn load(&mut self, id: u16, vertex_count: usize) -> Result<Mesh, RangeError> {
        let len = vertex_count.div_ceil(VERTICES_A_UNIT);
        let units = loop {
            match self.pool.allocate(len) {
                Some(units) => break units,
                None => self.grow(len)?,
            }
        };
        let mesh = Mesh {
            id,
            units,
            vertex_count,
        };
        self.vertices[mesh.vertices()].fill(mesh.vertex());
        Ok(mesh)
    }

    /// Every mesh keeps its offset, so on a GPU this is one copy into a larger buffer.
    fn grow(&mut self, at_least: usize) -> Result<(), RangeError> {
        let units = self.pool.capacity() + at_least.max(self.pool.capacity() / 2);
        self.pool.try_grow(units)?;
        self.vertices
            .resize(units * VERTICES_A_UNIT, Vertex::default());
        Ok(())
    }

    fn unload(&mut self, mesh: Mesh) -> Result<(), RangeError> {
        let intact = self.vertices[mesh.vertices()]
            .iter()
            .all(|&vertex| vertex == mesh.vertex());
        assert!(intact, "mesh {} was overwritten", mesh.id);
        self.pool.free(mesh.units)
    }

    fn draw(&mut self, title: &str) {
        let kib = size_of_val(&self.vertices[..]) / 1024;
        println!("{title}, in {kib} KiB:\n{}\n", self.pool.occupancy());
    }
}

fn main() -> Result<(), RangeError> {
    let (mut buffer, mut random) = (VertexBuffer::new(16_384), Random::new());
    let mut meshes = Vec::new();

    for id in 0..120 {
        meshes.push(buffer.load(id, 24 + random.below(2000) as usize)?);
    }
    for _ in 0..50 {
        buffer.unload(meshes.swap_remove(random.below(meshes.len() as u32) as usize))?;
    }
    buffer.draw("120 props loaded and 50 unloaded");

    // The terrain fits no gap, so the buffer grows. The new props go into the gaps.
    meshes.push(buffer.load(120, 40_000)?);
    assert!(buffer.pool.capacity() > 16_384);
    for id in 121..160 {
        meshes.push(buffer.load(id, 24 + random.below(2000) as usize)?);
    }
    buffer.draw("A terrain and 39 props added");

    meshes
        .into_iter()
        .try_for_each(|mesh| buffer.unload(mesh))?;
    assert_eq!(buffer.pool.available(), buffer.pool.capacity());
    Ok(())
}

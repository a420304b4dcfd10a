//! Packs meshes into one vertex buffer, unloads some, grows and shrinks the buffer, and draws it.
//!
//! A `Vec` stands in for the GPU's memory. The pool never sees it: it deals in offsets alone, which
//! here count vertices.

#[path = "support/random.rs"]
mod random;

use std::ops::Range;

use random::Random;
use segpool::{RangeError, RangePool};

/// A position, a normal and texture coordinates.
type Vertex = [f32; 8];

/// The pool's unit is 256 bytes, so its bookkeeping is about a thousandth of the buffer.
const VERTICES_A_UNIT: usize = 256 / size_of::<Vertex>();

const FIRST_CAPACITY: usize = 131_072;

struct Mesh {
    id: u16,
    /// A draw call is given its start, and `vertex_count`.
    place: Range<usize>,
    vertex_count: usize,
}

impl Mesh {
    fn vertex(&self) -> Vertex {
        [self.id.into(); 8]
    }
}

struct VertexBuffer {
    vertices: Vec<Vertex>,
    pool: RangePool,
}

impl VertexBuffer {
    fn new(capacity: usize) -> Self {
        Self {
            vertices: vec![Vertex::default(); capacity],
            pool: RangePool::over(0..capacity, VERTICES_A_UNIT),
        }
    }

    fn load(&mut self, id: u16, vertex_count: usize) -> Result<Mesh, RangeError> {
        let place = loop {
            match self.pool.allocate(vertex_count) {
                Some(place) => break place,
                None => self.pool.try_grow(2 * self.pool.capacity())?,
            }
        };
        self.follow_the_pool();
        let mesh = Mesh {
            id,
            place,
            vertex_count,
        };
        self.vertices_of(&mesh).fill(mesh.vertex());
        Ok(mesh)
    }

    fn unload(&mut self, mesh: Mesh) -> Result<(), RangeError> {
        let intact = (self.vertices_of(&mesh).iter()).all(|&vertex| vertex == mesh.vertex());
        assert!(intact, "mesh {} was overwritten", mesh.id);
        self.pool.free(mesh.place)
    }

    fn shrink_to(&mut self, capacity: usize) -> Result<(), RangeError> {
        self.pool.shrink_to(capacity)?;
        self.follow_the_pool();
        Ok(())
    }

    /// Every mesh keeps its offset, so on a GPU this is one copy into a new buffer.
    fn follow_the_pool(&mut self) {
        (self.vertices).resize(self.pool.capacity(), Vertex::default());
    }

    fn vertices_of(&mut self, mesh: &Mesh) -> &mut [Vertex] {
        &mut self.vertices[mesh.place.clone()][..mesh.vertex_count]
    }

    fn draw(&self, title: &str) {
        let kib = size_of_val(&self.vertices[..]) / 1024;
        println!("{title}, in {kib} KiB:\n{}\n", self.pool.occupancy());
    }
}

fn main() -> Result<(), RangeError> {
    let (mut buffer, mut random) = (VertexBuffer::new(FIRST_CAPACITY), Random::new());
    let mut props = Vec::new();

    for id in 0..120 {
        props.push(buffer.load(id, 24 + random.below(2000) as usize)?);
    }
    for _ in 0..50 {
        buffer.unload(props.swap_remove(random.below(props.len() as u32) as usize))?;
    }
    buffer.draw("120 props loaded and 50 unloaded");

    // The terrain fits no gap, so the buffer grows. The new props go into the gaps.
    let terrain = buffer.load(120, 40_000)?;
    assert!(buffer.pool.capacity() > FIRST_CAPACITY);
    for id in 121..150 {
        props.push(buffer.load(id, 24 + random.below(2000) as usize)?);
    }
    buffer.draw("A terrain and 29 props added");

    let refusal = buffer.shrink_to(FIRST_CAPACITY).unwrap_err();
    println!("The buffer cannot shrink yet: {refusal}\n");
    buffer.unload(terrain)?;
    buffer.shrink_to(FIRST_CAPACITY)?;
    buffer.draw("The terrain unloaded");

    props.into_iter().try_for_each(|prop| buffer.unload(prop))?;
    assert_eq!(buffer.pool.available(), buffer.pool.capacity());
    Ok(())
}

//! `gpuann.h` in Rust. `tests/header.rs` checks this file, and writes a new one if it is stale.
#![allow(dead_code, non_camel_case_types)]

use std::os::raw::{c_char, c_void};

pub const GPUANN_VERSION: &str = "1.1.0";
pub const GPUANN_API_VERSION: i32 = 2;
pub const GPUANN_OK: i32 = 0;
pub const GPUANN_INVALID_ARGUMENT: i32 = 1;
pub const GPUANN_OUT_OF_MEMORY: i32 = 2;
pub const GPUANN_CANCELLED: i32 = 3;
pub const GPUANN_CORRUPT_DATA: i32 = 4;
pub const GPUANN_IO_ERROR: i32 = 5;
pub const GPUANN_UNAVAILABLE: i32 = 6;
pub const GPUANN_DEVICE_LOST: i32 = 7;
pub const GPUANN_BUFFER_TOO_SMALL: i32 = 8;
pub const GPUANN_INTERNAL: i32 = 9;
pub const GPUANN_TYPE_F32: i32 = 1;
pub const GPUANN_TYPE_F16: i32 = 2;
pub const GPUANN_TYPE_BF16: i32 = 3;
pub const GPUANN_TYPE_U8: i32 = 4;
pub const GPUANN_TYPE_I8: i32 = 5;
pub const GPUANN_METRIC_L2: i32 = 1;
pub const GPUANN_METRIC_INNER_PRODUCT: i32 = 2;
pub const GPUANN_METRIC_COSINE: i32 = 3;
pub const GPUANN_ON: i32 = 1;
pub const GPUANN_OFF: i32 = -1;
pub const GPUANN_STAGE_TRANSFER: i32 = 0;
pub const GPUANN_STAGE_COARSE: i32 = 1;
pub const GPUANN_STAGE_BOUND: i32 = 2;
pub const GPUANN_STAGE_SCAN: i32 = 3;
pub const GPUANN_STAGE_SELECT: i32 = 4;
pub const GPUANN_STAGE_RERANK: i32 = 5;
pub const GPUANN_STAGE_TRAIN: i32 = 6;
pub const GPUANN_STAGE_ENCODE: i32 = 7;
pub const GPUANN_KIND_IVF_PQ: i32 = 1;
pub const GPUANN_KIND_FLAT: i32 = 2;
pub const GPUANN_KIND_IVF_SCALAR: i32 = 3;
pub const GPUANN_KIND_AUTO: i32 = 4;
pub const GPUANN_IDS_DEVICE_64: i32 = 1;
pub const GPUANN_IDS_DEVICE_32: i32 = 2;
pub const GPUANN_IDS_HOST: i32 = 3;
pub const GPUANN_VECTORS_DEVICE: i32 = 1;
pub const GPUANN_VECTORS_HOST: i32 = 2;
pub const GPUANN_DISTRIBUTION_REPLICAS: i32 = 1;
pub const GPUANN_DISTRIBUTION_SHARDS: i32 = 2;
pub const GPUANN_MAX_ATTRIBUTES: i32 = 8;
pub const GPUANN_ALL_ATTRIBUTES: u32 = 0xffffffff;
pub const GPUANN_COMPARE_EQUAL: i32 = 1;
pub const GPUANN_COMPARE_NOT_EQUAL: i32 = 2;
pub const GPUANN_COMPARE_LESS: i32 = 3;
pub const GPUANN_COMPARE_LESS_OR_EQUAL: i32 = 4;
pub const GPUANN_COMPARE_GREATER: i32 = 5;
pub const GPUANN_COMPARE_GREATER_OR_EQUAL: i32 = 6;
pub const GPUANN_COMPARE_IN: i32 = 7;
pub const GPUANN_COMPARE_NOT_IN: i32 = 8;
pub const GPUANN_COMPARE_IS_NULL: i32 = 9;
pub const GPUANN_COMPARE_IS_NOT_NULL: i32 = 10;
pub const GPUANN_FILTER_ALLOW_IDS: i32 = 1;
pub const GPUANN_FILTER_DENY_IDS: i32 = 2;
pub const GPUANN_FILTER_ALLOW_BITS: i32 = 3;
pub const GPUANN_FILTER_DENY_BITS: i32 = 4;
pub const GPUANN_SCAN_LIST_MAJOR: i32 = 1;
pub const GPUANN_SCAN_QUERY_MAJOR: i32 = 2;
pub const GPUANN_SCAN_RESIDUAL_TABLES: i32 = 3;
pub const GPUANN_FORMAT_NATIVE: i32 = 1;
pub const GPUANN_FORMAT_FAISS: i32 = 2;
pub const GPUANN_FORMAT_MODEL: i32 = 3;
pub const GPUANN_SELECT_SMALLEST: i32 = 1;
pub const GPUANN_SELECT_LARGEST: i32 = 2;
pub const GPUANN_SELECT_BY_WARP: i32 = 1;
pub const GPUANN_SELECT_BY_BLOCK: i32 = 2;
pub const GPUANN_SELECT_BY_GRID: i32 = 3;

pub type gpuann_status = i32;

#[repr(C)]
pub struct gpuann_error {
    pub message: [c_char; 512],
}

#[repr(C)]
pub struct gpuann_limits {
    pub struct_size: u32,
    pub max_dimension: i32,
    pub max_lists: i32,
    pub max_devices: i32,
    pub max_k: i64,
    pub max_rows: i64,
}

#[repr(C)]
pub struct gpuann_gpu_info {
    pub struct_size: u32,
    pub gpu_count: i32,
    pub compute_capability: i32,
    pub multiprocessors: i32,
    pub memory_bytes: u64,
    pub memory_bytes_per_second: u64,
    pub name: [c_char; 256],
}

#[repr(C)]
pub struct gpuann_timings {
    pub struct_size: u32,
    pub reserved: u32,
    pub wall_seconds: f64,
    pub gpu_seconds: [f64; 16],
}

#[repr(C)]
pub struct gpuann_search_report {
    pub struct_size: u32,
    pub reserved: u32,
    pub probes: i64,
    pub rows_scanned: i64,
    pub rows_reranked: i64,
    pub exact_scans: i64,
}

pub type gpuann_progress_fn =
    Option<unsafe extern "C" fn(*mut c_void, *const c_char, i64, i64) -> i32>;

#[repr(C)]
pub struct gpuann_cancel_token {
    pub triggered: i32,
}

#[repr(C)]
pub struct gpuann_call_options {
    pub struct_size: u32,
    pub reserved: u32,
    pub stream: *mut c_void,
    pub progress: gpuann_progress_fn,
    pub progress_user: *mut c_void,
    pub timings: *mut gpuann_timings,
    pub cancel: *const gpuann_cancel_token,
    pub report: *mut gpuann_search_report,
}

#[repr(C)]
pub struct gpuann_context([u8; 0]);

#[repr(C)]
pub struct gpuann_context_options {
    pub struct_size: u32,
    pub threads: i32,
    pub scratch_bytes: u64,
    pub gpu_budget_bytes: u64,
    pub host_budget_bytes: u64,
}

#[repr(C)]
pub struct gpuann_context_info {
    pub struct_size: u32,
    pub device_count: i32,
    pub gpu_count: i32,
    pub threads: i32,
    pub devices: [c_char; 256],
    pub fallback_reason: [c_char; 512],
    pub gpu_bytes: u64,
    pub gpu_scratch_bytes: u64,
    pub gpu_peak_bytes: u64,
    pub host_bytes: u64,
    pub host_peak_bytes: u64,
}

#[repr(C)]
pub struct gpuann_index([u8; 0]);

#[repr(C)]
pub struct gpuann_index_options {
    pub struct_size: u32,
    pub kind: i32,
    pub metric: i32,
    pub lists: i32,
    pub subquantizers: i32,
    pub bits: i32,
    pub refine: i32,
    pub vector_type: i32,
    pub probes: i32,
    pub rerank: i32,
    pub scoring_type: i32,
    pub precomputed_terms: i32,
    pub id_storage: i32,
    pub vector_storage: i32,
    pub distribution: i32,
    pub rotation: i32,
    pub expected_rows: i64,
    pub seed: u64,
    pub recall: f64,
    pub components: i32,
    pub second_list: i32,
    pub attributes: i32,
    pub reserved: u32,
}

#[repr(C)]
pub struct gpuann_index_info {
    pub struct_size: u32,
    pub dimension: i32,
    pub code_bytes: i32,
    pub vector_bytes: i32,
    pub rows: i64,
    pub longest_list: i64,
    pub trained: i32,
    pub rotated: i32,
    pub training_due: i32,
    pub reserved: u32,
    pub min_training_rows: i64,
    pub gpu_model_bytes: u64,
    pub gpu_row_bytes: u64,
    pub gpu_vector_bytes: u64,
    pub host_bytes: u64,
    pub id_map_bytes: u64,
    pub merged_searches: i64,
    pub model_fingerprint: u64,
    pub drift: f64,
}

#[repr(C)]
pub struct gpuann_memory_estimate {
    pub struct_size: u32,
    pub reserved: u32,
    pub gpu_bytes: u64,
    pub host_bytes: u64,
    pub training_bytes: u64,
    pub scratch_bytes: u64,
}

#[repr(C)]
pub struct gpuann_condition {
    pub attribute: i32,
    pub comparison: i32,
    pub value: i64,
}

#[repr(C)]
pub struct gpuann_predicates([u8; 0]);

#[repr(C)]
pub struct gpuann_filter([u8; 0]);

#[repr(C)]
pub struct gpuann_search_options {
    pub struct_size: u32,
    pub probes: i32,
    pub rerank: i32,
    pub scan: i32,
    pub filter: *const gpuann_filter,
    pub recall: f64,
    pub predicates: *const gpuann_predicates,
}

#[repr(C)]
pub struct gpuann_cursor([u8; 0]);

#[repr(C)]
pub struct gpuann_tuning_options {
    pub struct_size: u32,
    pub batch: i32,
    pub filter: *const gpuann_filter,
}

#[repr(C)]
pub struct gpuann_tuning {
    pub struct_size: u32,
    pub reached: i32,
    pub probes: i32,
    pub rerank: i32,
    pub recall: f64,
    pub recall_bound: f64,
    pub queries_per_second: f64,
}

pub type gpuann_write_fn = Option<unsafe extern "C" fn(*mut c_void, *const c_void, u64) -> i32>;

pub type gpuann_read_fn = Option<unsafe extern "C" fn(*mut c_void, *mut c_void, u64) -> i32>;

#[repr(C)]
pub struct gpuann_knn_options {
    pub struct_size: u32,
    pub metric: i32,
}

#[repr(C)]
pub struct gpuann_knn_graph_options {
    pub struct_size: u32,
    pub metric: i32,
    pub recall: f64,
    pub seed: u64,
}

#[repr(C)]
pub struct gpuann_kmeans_options {
    pub struct_size: u32,
    pub metric: i32,
    pub iterations: i32,
    pub reserved: u32,
    pub sample_rows: i64,
    pub seed: u64,
}

#[repr(C)]
pub struct gpuann_select_options {
    pub struct_size: u32,
    pub direction: i32,
    pub method: i32,
    pub reserved: u32,
}

#[repr(C)]
pub struct gpuann_api {
    pub version: unsafe extern "C" fn() -> *const c_char,
    pub status_name: unsafe extern "C" fn(gpuann_status) -> *const c_char,
    pub get_limits: unsafe extern "C" fn(*mut gpuann_limits, *mut gpuann_error) -> gpuann_status,
    pub get_gpu_info:
        unsafe extern "C" fn(i32, *mut gpuann_gpu_info, *mut gpuann_error) -> gpuann_status,
    pub cancel: unsafe extern "C" fn(*mut gpuann_cancel_token),
    pub context_create: unsafe extern "C" fn(
        *const c_char,
        *const gpuann_context_options,
        *mut *mut gpuann_context,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub context_destroy: unsafe extern "C" fn(*mut gpuann_context),
    pub context_get_info: unsafe extern "C" fn(
        *const gpuann_context,
        *mut gpuann_context_info,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_create: unsafe extern "C" fn(
        *const gpuann_context,
        i32,
        *const gpuann_index_options,
        *mut *mut gpuann_index,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_destroy: unsafe extern "C" fn(*mut gpuann_index),
    pub index_get_info: unsafe extern "C" fn(
        *const gpuann_index,
        *mut gpuann_index_info,
        *mut gpuann_index_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_copy: unsafe extern "C" fn(
        *const gpuann_index,
        *const gpuann_context,
        *const gpuann_index_options,
        *mut *mut gpuann_index,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub estimate_memory: unsafe extern "C" fn(
        *const gpuann_context,
        i32,
        *const gpuann_index_options,
        i64,
        *mut gpuann_memory_estimate,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_train: unsafe extern "C" fn(
        *mut gpuann_index,
        *const c_void,
        i32,
        i64,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_retrain: unsafe extern "C" fn(
        *mut gpuann_index,
        *const gpuann_index_options,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub is_training_due: unsafe extern "C" fn(
        i32,
        *const gpuann_index_options,
        i32,
        i64,
        *mut i32,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_add: unsafe extern "C" fn(
        *mut gpuann_index,
        *const c_void,
        i32,
        i64,
        *const i64,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_upsert: unsafe extern "C" fn(
        *mut gpuann_index,
        *const c_void,
        i32,
        i64,
        *const i64,
        *mut i64,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_remove: unsafe extern "C" fn(
        *mut gpuann_index,
        *const i64,
        i64,
        *mut i64,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_read: unsafe extern "C" fn(
        *const gpuann_index,
        *const i64,
        i64,
        *mut f32,
        *mut u8,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_encode: unsafe extern "C" fn(
        *const gpuann_index,
        *const c_void,
        i32,
        i64,
        *mut u32,
        *mut u8,
        *mut u8,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_add_encoded: unsafe extern "C" fn(
        *mut gpuann_index,
        *const u32,
        *const u8,
        *const u8,
        i64,
        *const i64,
        i32,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub filter_create: unsafe extern "C" fn(
        *const gpuann_context,
        i32,
        *const c_void,
        i64,
        *mut *mut gpuann_filter,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub filter_destroy: unsafe extern "C" fn(*mut gpuann_filter),
    pub index_search: unsafe extern "C" fn(
        *const gpuann_index,
        *const c_void,
        i32,
        i64,
        i64,
        *const gpuann_search_options,
        *mut i64,
        *mut f32,
        *mut i64,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_search_range: unsafe extern "C" fn(
        *const gpuann_index,
        *const c_void,
        i32,
        i64,
        f32,
        *const gpuann_search_options,
        i64,
        *mut i64,
        *mut f32,
        *mut i64,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub cursor_create: unsafe extern "C" fn(
        *const gpuann_index,
        *const c_void,
        i32,
        *const gpuann_search_options,
        *mut *mut gpuann_cursor,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub cursor_next: unsafe extern "C" fn(
        *mut gpuann_cursor,
        i64,
        *mut i64,
        *mut f32,
        *mut i64,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub cursor_destroy: unsafe extern "C" fn(*mut gpuann_cursor),
    pub index_tune: unsafe extern "C" fn(
        *const gpuann_index,
        *const c_void,
        i32,
        i64,
        *const i64,
        i64,
        f64,
        *const gpuann_tuning_options,
        *mut gpuann_tuning,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_set_search_defaults: unsafe extern "C" fn(
        *mut gpuann_index,
        *const gpuann_search_options,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_save: unsafe extern "C" fn(
        *const gpuann_index,
        i32,
        gpuann_write_fn,
        *mut c_void,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_save_file: unsafe extern "C" fn(
        *const gpuann_index,
        i32,
        *const c_char,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_save_memory: unsafe extern "C" fn(
        *const gpuann_index,
        i32,
        *mut c_void,
        u64,
        *mut u64,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_load: unsafe extern "C" fn(
        *const gpuann_context,
        gpuann_read_fn,
        *mut c_void,
        u64,
        *const gpuann_index_options,
        *mut *mut gpuann_index,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_load_file: unsafe extern "C" fn(
        *const gpuann_context,
        *const c_char,
        *const gpuann_index_options,
        *mut *mut gpuann_index,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_load_memory: unsafe extern "C" fn(
        *const gpuann_context,
        *const c_void,
        u64,
        *const gpuann_index_options,
        *mut *mut gpuann_index,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub knn: unsafe extern "C" fn(
        *const gpuann_context,
        i32,
        *const c_void,
        i32,
        i64,
        *const c_void,
        i32,
        i64,
        i64,
        *const gpuann_knn_options,
        *mut i64,
        *mut f32,
        *mut i64,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub select: unsafe extern "C" fn(
        *const gpuann_context,
        *const f32,
        i64,
        i64,
        i64,
        *const gpuann_select_options,
        *mut i64,
        *mut f32,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub merge: unsafe extern "C" fn(
        *const gpuann_context,
        i32,
        *const i64,
        *const f32,
        i64,
        i64,
        i64,
        *mut i64,
        *mut f32,
        *mut i64,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_search_candidates: unsafe extern "C" fn(
        *const gpuann_index,
        *const c_void,
        i32,
        i64,
        i64,
        *const gpuann_search_options,
        *mut i64,
        *mut f32,
        *mut f32,
        *mut i64,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_add_encoded_checked: unsafe extern "C" fn(
        *mut gpuann_index,
        u64,
        *const u32,
        *const u8,
        *const u8,
        i64,
        *const i64,
        *const i64,
        *const u8,
        i32,
        *mut i64,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_add_with_attributes: unsafe extern "C" fn(
        *mut gpuann_index,
        *const c_void,
        i32,
        i64,
        *const i64,
        *const i64,
        *const u8,
        i32,
        *mut i64,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_set_attributes: unsafe extern "C" fn(
        *mut gpuann_index,
        *const i64,
        i64,
        *const i64,
        *const u8,
        u32,
        *mut u8,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub index_read_attributes: unsafe extern "C" fn(
        *const gpuann_index,
        *const i64,
        i64,
        *mut i64,
        *mut u8,
        *mut u8,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub predicates_create: unsafe extern "C" fn(
        *const gpuann_context,
        i64,
        *const gpuann_condition,
        i64,
        *const i64,
        *const i64,
        i64,
        *mut *mut gpuann_predicates,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub predicates_destroy: unsafe extern "C" fn(*mut gpuann_predicates),
    pub knn_graph: unsafe extern "C" fn(
        *const gpuann_context,
        i32,
        *const c_void,
        i32,
        i64,
        i64,
        *const gpuann_knn_graph_options,
        *mut i64,
        *mut f32,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
    pub kmeans: unsafe extern "C" fn(
        *const gpuann_context,
        i32,
        *const c_void,
        i32,
        i64,
        i64,
        *const gpuann_kmeans_options,
        *mut f32,
        *mut i64,
        *mut f32,
        *const gpuann_call_options,
        *mut gpuann_error,
    ) -> gpuann_status,
}

pub type gpuann_get_api_fn = Option<unsafe extern "C" fn(u32) -> *const gpuann_api>;

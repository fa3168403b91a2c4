package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cublas.CUBLAS_STATUS_SUCCESS;
import static org.bytedeco.cuda.global.cublas.cublasLtGetStatusName;
import static org.bytedeco.cuda.global.cublas.cublasLtGetStatusString;
import static org.bytedeco.cuda.global.cudart.CUDA_SUCCESS;
import static org.bytedeco.cuda.global.cudart.cuGetErrorString;
import static org.bytedeco.cuda.global.cudart.cudaErrorNotReady;
import static org.bytedeco.cuda.global.cudart.cudaGetErrorName;
import static org.bytedeco.cuda.global.cudart.cudaGetErrorString;
import static org.bytedeco.cuda.global.cudart.cudaGetLastError;
import static org.bytedeco.cuda.global.cudart.cudaSuccess;
import static org.bytedeco.cuda.global.cudnn.CUDNN_STATUS_SUCCESS;
import static org.bytedeco.cuda.global.cudnn.cudnnGetErrorString;
import static org.bytedeco.cuda.global.cudnn.cudnnGetLastErrorString;
import static org.bytedeco.cuda.global.nccl.ncclGetErrorString;
import static org.bytedeco.cuda.global.nccl.ncclGetLastError;
import static org.bytedeco.cuda.global.nccl.ncclInProgress;
import static org.bytedeco.cuda.global.nccl.ncclSuccess;
import static org.bytedeco.cuda.global.nvrtc.NVRTC_SUCCESS;
import static org.bytedeco.cuda.global.nvrtc.nvrtcGetErrorString;

import io.zero4j.runtime.RunFailedException;
import org.bytedeco.javacpp.BytePointer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Turns a library's status into a {@link RunFailedException} with the call and the library's text.
 */
final class Status {
  private static final Logger LOG = LoggerFactory.getLogger(Status.class);

  private Status() {}

  static void cuda(int status, String call) {
    if (status != cudaSuccess) {
      cudaGetLastError(); // Or the next library to ask would take this error for its own.
      throw failed(
          call,
          cudaGetErrorName(status).getString() + ", " + cudaGetErrorString(status).getString());
    }
  }

  /** Whether the work that a query asked about is done. */
  static boolean done(int status, String call) {
    if (status == cudaErrorNotReady) {
      return false;
    }
    cuda(status, call);
    return true;
  }

  /** For calls that free something. They fail after any fatal error, and closing must go on. */
  static void freed(int status, String call) {
    if (status != 0) {
      cudaGetLastError();
      LOG.debug("{} failed with status {}", call, status);
    }
  }

  static void driver(int status, String call) {
    if (status != CUDA_SUCCESS) {
      OutPointer text = new OutPointer();
      cuGetErrorString(status, text.pointer());
      throw failed(
          call,
          "error "
              + status
              + (text.address() == 0 ? "" : ", " + new BytePointer(text.value()).getString()));
    }
  }

  static void nvrtc(int status, String call) {
    if (status != NVRTC_SUCCESS) {
      throw failed(call, nvrtcGetErrorString(status).getString());
    }
  }

  static void cublas(int status, String call) {
    if (status != CUBLAS_STATUS_SUCCESS) {
      throw failed(
          call,
          cublasLtGetStatusName(status).getString()
              + ", "
              + cublasLtGetStatusString(status).getString());
    }
  }

  static void cudnn(int status, String call) {
    if (status != CUDNN_STATUS_SUCCESS) {
      byte[] text = new byte[2048];
      cudnnGetLastErrorString(text, text.length);
      throw failed(call, cudnnGetErrorString(status).getString() + " " + Pointers.text(text));
    }
  }

  /** A call that is still in progress has not failed. */
  static void nccl(int status, String call) {
    if (status != ncclSuccess && status != ncclInProgress) {
      throw failed(
          call, ncclGetErrorString(status).getString() + ". " + ncclGetLastError(null).getString());
    }
  }

  private static RunFailedException failed(String call, String text) {
    return new RunFailedException(call + " failed: " + text.strip());
  }
}

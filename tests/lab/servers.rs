//! Servers for a person to try Weir on.

use std::thread;

use weir_tests::{Database, Flavor, Jvm, Kafka, Mysql, Postgres, Workdir, java};

const SAMPLE: &str = "
CREATE TABLE public.orders (
    order_id bigint PRIMARY KEY, email text, card text, status text, amount numeric(12,2));
INSERT INTO public.orders VALUES
    (1, 'first@example.com', '4111 1111 1111 1111', 'new', 19.90),
    (2, 'second@example.org', '5555 5555 5555 4444', 'paid', 250.00)";

/// Starts the database `shop` with a small `public.orders`, and a broker. Both last until this
/// process ends.
pub fn start() -> (Database, &'static Kafka) {
    eprintln!(
        "Starting PostgreSQL {} and Apache Kafka...",
        Postgres::major_version()
    );
    let kafka = thread::spawn(Kafka::shared);
    let database = Postgres::shared().database_named("shop");
    database.execute(SAMPLE);
    (database, kafka.join().expect("Kafka starts"))
}

/// Starts a server with the sample table, and returns its URL.
fn start_mysql(flavor: Flavor) -> String {
    let database = Mysql::shared(flavor).database();
    database.execute(&SAMPLE.replace("public.", ""));
    database.url()
}

pub fn run() {
    let (database, kafka) = start();
    let mysql = start_mysql(Flavor::Mysql);
    let mariadb = start_mysql(Flavor::Mariadb);
    let url = database.url();
    let bootstrap = kafka.bootstrap();
    // A checkpoint is refused by any other servers, so it goes when these do.
    let folder = Workdir::new("state");
    let state = folder.path().join("state");
    let psql = Postgres::program("psql");
    let mut consumer = java(
        &folder,
        Jvm::Light,
        "org.apache.kafka.tools.consumer.ConsoleConsumer",
    );
    consumer.args([
        "--bootstrap-server",
        &bootstrap,
        "--topic",
        "public.orders",
        "--from-beginning",
    ]);
    let quoted: Vec<_> = consumer
        .get_args()
        .map(|argument| format!("{argument:?}\n"))
        .collect();
    let arguments = folder.write("read-orders", quoted.concat());

    println!(
        "
PostgreSQL  {url}
MySQL       {mysql}
MariaDB     {mariadb}
Kafka       {bootstrap}

Publish the sample table, with its e-mail addresses and card numbers masked:

    {runtime} run --source {url} --table public.orders \\
        --transform mask --set columns=email,card --kafka {bootstrap} --state-dir {state}

Read the topic:

    {java} @{arguments}

Change a row:

    {psql} {url} -c \"UPDATE orders SET status = 'shipped' WHERE order_id = 1\"

MySQL and MariaDB have the same table: give their URL, and --table orders.

Ctrl-C stops the servers and removes their data.",
        runtime = std::env::current_exe()
            .expect("find this program")
            .with_file_name("runtime")
            .display(),
        state = state.display(),
        java = consumer.get_program().display(),
        arguments = arguments.display(),
        psql = psql.display(),
    );
    loop {
        thread::park();
    }
}

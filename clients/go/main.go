// Creates a table, upserts and queries it through ADBC's database/sql driver.
//
//	go run . [HOST:PORT]
package main

import (
	"database/sql"
	"fmt"
	"log"
	"os"

	_ "github.com/apache/arrow-adbc/go/adbc/sqldriver/flightsql"
)

func main() {
	address := "127.0.0.1:32010"
	if len(os.Args) > 1 {
		address = os.Args[1]
	}
	if err := run(address); err != nil {
		log.Fatal(err)
	}
}

func run(address string) error {
	db, err := sql.Open("flightsql", "uri=grpc://"+address)
	if err != nil {
		return err
	}
	defer db.Close()

	_, err = db.Exec(`CREATE TABLE IF NOT EXISTS stock (id BIGINT, item STRING, quantity BIGINT)
		TBLPROPERTIES ('primary-key' = 'id')`)
	if err != nil {
		return err
	}
	if _, err = db.Exec("INSERT INTO stock VALUES (1, 'bolt', 40), (2, 'nut', 5), (3, 'washer', 0)"); err != nil {
		return err
	}
	// A row with an existing key replaces the old one. The driver wants exactly the column's type.
	if _, err = db.Exec("INSERT INTO stock VALUES (?, ?, ?)", int64(2), "nut", int64(75)); err != nil {
		return err
	}

	// The driver binds values to a query only if it is prepared.
	query, err := db.Prepare("SELECT item, quantity FROM stock WHERE quantity > ? ORDER BY id")
	if err != nil {
		return err
	}
	defer query.Close()
	rows, err := query.Query(int64(0))
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var item string
		var quantity int64
		if err := rows.Scan(&item, &quantity); err != nil {
			return err
		}
		fmt.Println(item, quantity)
	}
	return rows.Err()
}
